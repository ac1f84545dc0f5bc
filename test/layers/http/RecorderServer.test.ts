import { Code, ConnectError, createClient } from "@connectrpc/connect"
import { createConnectTransport, createGrpcTransport, createGrpcWebTransport } from "@connectrpc/connect-node"
import { createWritableIterable } from "@connectrpc/connect/protocol"
import { HttpRouter, HttpServerResponse } from "@effect/platform"
import { NodeHttpServer } from "@effect/platform-node"
import { expect, it } from "@effect/vitest"
import { Effect, Exit, Redacted, Scope, Stream } from "effect"
import { actionIdentifier } from "../../../src/domain/Identifiers.js"
import { InternalRunService } from "../../../src/domain/idl/flyteidl2/workflow/internal_run_service_pb.js"
import { RunService as FlyteRunService } from "../../../src/domain/idl/flyteidl2/workflow/run_service_pb.js"
import * as RecorderServer from "../../../src/layers/http/RecorderServer.js"
import * as RpcRunService from "../../../src/layers/rpc/RpcRunService.js"
import { listen } from "../connect/Listen.js"
import { bearer, inMemory, recorder, send, tokenFiles, id, record } from "./Clients.js"

const actionId = actionIdentifier(id)
const failureOf = (promise) => Effect.promise(() => promise.then(() => undefined, ConnectError.from))
const quickLimits = { bodyMs: 200, unaryMs: 200, drainMs: 600_000 }

it.scopedLive.each([
  ["Connect", (baseUrl) => createConnectTransport({ baseUrl, httpVersion: "1.1" })],
  ["gRPC", (baseUrl) => createGrpcTransport({ baseUrl })],
  ["gRPC-Web", (baseUrl) => createGrpcWebTransport({ baseUrl, httpVersion: "2" })]
])("keeps a %s watch open, and ends it with unavailable at shutdown", ([, transportTo]) =>
  Effect.gen(function* () {
    const scope = yield* Scope.make()
    const { url, runs } = yield* Scope.extend(recorder({ limits: quickLimits }), scope)
    yield* runs.record(record)
    const watch = createClient(FlyteRunService, transportTo(url))
      .watchActionDetails({ actionId })
      [Symbol.asyncIterator]()
    yield* Effect.promise(() => watch.next())
    yield* Effect.sleep(600)
    yield* Scope.close(scope, Exit.void)
    expect(yield* failureOf(watch.next())).toMatchObject({
      code: Code.Unavailable,
      rawMessage: "the server is shutting down"
    })
  })
)

it.scopedLive("keeps a gRPC write stream open, and ends it with unavailable at shutdown", () =>
  Effect.gen(function* () {
    const scope = yield* Scope.make()
    const { url } = yield* Scope.extend(recorder({ limits: quickLimits }), scope)
    const input = createWritableIterable()
    const client = createClient(InternalRunService, createGrpcTransport({ baseUrl: url }))
    const output = client.updateActionStatusStream(input)[Symbol.asyncIterator]()
    for (const nonce of [1n, 2n]) {
      void input.write({ nonce, request: { actionId } })
      expect((yield* Effect.promise(() => output.next())).value.nonce).toBe(nonce)
      yield* Effect.sleep(600)
    }
    const [failure] = yield* Effect.all([failureOf(output.next()), Scope.close(scope, Exit.void)], { concurrency: 2 })
    expect(failure.code).toBe(Code.Unavailable)
  })
)

const inNodeServer = (access) =>
  Effect.gen(function* () {
    const api = yield* RecorderServer.makeListener(access)
    const { url } = yield* listen((request, response) => api(request, response, () => response.end("theirs")))
    return { url, api: url }
  })

const inHttpRouter = (access) =>
  Effect.gen(function* () {
    const router = HttpRouter.empty.pipe(
      HttpRouter.get("/theirs", HttpServerResponse.text("theirs")),
      HttpRouter.mountApp("/recorder", yield* RecorderServer.makeHttpApp(access))
    )
    const { url } = yield* listen(yield* NodeHttpServer.makeHandler(router))
    expect((yield* send("HTTP/1.1", `${url}/recorder/nothing`)).status).toBe(404)
    return { url, api: `${url}/recorder` }
  })

it.scopedLive.each([
  ["a Node server", inNodeServer],
  ["an HttpRouter", inHttpRouter]
])("mounts in %s, with access applied", ([, mount]) =>
  Effect.gen(function* () {
    const { url, api } = yield* mount(yield* tokenFiles)
    const client = (token) => RpcRunService.make({ url: api, token: Effect.succeed(Redacted.make(token)) })
    const [reader, writer] = [yield* client("reader"), yield* client("writer")]
    expect((yield* Effect.flip(reader.record(record))).code).toBe(7)
    yield* writer.record(record)
    expect((yield* Effect.flatten(Stream.runHead(reader.watch(id)))).phase).toBe("QUEUED")

    const get = (api, headers) =>
      send("HTTP/1.1", `${api}/flyteidl2.workflow.RunService/GetActionDetails`, {
        headers: { "content-type": "application/json", ...headers },
        body: JSON.stringify({ actionId: { run: { project: "p", domain: "d", name: "r1" }, name: "a0" } })
      })
    expect((yield* get(api, bearer("reader"))).text).toContain("ACTION_PHASE_QUEUED")
    expect((yield* get(api, {})).status).toBe(401)
    expect((yield* send("HTTP/1.1", `${url}/theirs`)).text).toBe("theirs")

    const local = yield* mount(undefined)
    expect((yield* get(local.api, {})).status).toBe(200)
    expect((yield* get(local.api, { host: "site.example" })).status).toBe(403)
  }).pipe(Effect.provide(inMemory))
)
