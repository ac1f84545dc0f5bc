import { describe, expect, it } from "@effect/vitest"
import { Effect, Exit, Fiber, Layer, Option, Redacted, Scope, Stream } from "effect"
import { Limits } from "../../../src/domain/Limits.js"
import * as RecorderServer from "../../../src/layers/http/RecorderServer.js"
import * as Server from "../../../src/layers/http/Server.js"
import * as RpcRunService from "../../../src/layers/rpc/RpcRunService.js"
import { runServiceContract } from "../../contract/RunServiceContract.js"
import { eventually, freePort, temporaryDirectory } from "../../support/servers/Process.js"
import { writeCertificate } from "../http/Certificate.js"
import { inMemory, recorder, tokenFiles, id, record } from "../http/Clients.js"

runServiceContract(
  "over @effect/rpc",
  Layer.unwrapEffect(Effect.map(RecorderServer.RecorderServer, RpcRunService.layer)).pipe(
    Layer.provide(RecorderServer.layer({ port: 0 })),
    Layer.provide(inMemory)
  )
)

const update = { id, status: { phase: "RUNNING" } } as const

/** A client of a server that answers every request with `handle`. */
const clientOf = (handle, options = {}) =>
  Effect.flatMap(
    Server.make({ port: 0, routes: [{ matches: () => true, permission: "open", handle }], limits: { drainMs: 0 } }),
    ({ url }) => RpcRunService.make({ url, ...options })
  )

const ndjson = (text) => (_, response) => response.setHeader("content-type", "application/ndjson").end(text)

it.scopedLive("checks the token on each call, and asks for it again each time", () =>
  Effect.gen(function* () {
    const { url } = yield* recorder({ access: yield* tokenFiles })
    let token
    const client = yield* RpcRunService.make({ url, token: Effect.sync(() => token && Redacted.make(token)) })
    const outcomes = (calls) =>
      Effect.forEach(calls, Effect.match({ onSuccess: () => "ok", onFailure: ({ _tag, code }) => `${_tag} ${code}` }))
    const records = outcomes([client.record(record), client.recordEvents([])])
    const writes = outcomes([client.update(update), client.check([id]), client.listOpen("source")])
    const reads = outcomes([
      client.get(id),
      client.getRun(id),
      client.list({ of: "runs" }),
      Stream.runHead(client.watch(id))
    ])
    const matrix = Effect.map(Effect.all([records, writes, reads]), (groups) =>
      groups.flatMap((group) => [...new Set(group)])
    )

    expect(yield* matrix).toEqual(["RecordRejected 16", "RequestRefused 16", "RequestRefused 16"])
    token = "writer"
    expect(yield* matrix).toEqual(["ok", "ok", "RequestRefused 7"])
    token = "reader"
    expect(yield* matrix).toEqual(["RecordRejected 7", "RequestRefused 7", "ok"])
  })
)

it.scopedLive("trusts only the given certificate", () =>
  Effect.gen(function* () {
    const tls = writeCertificate(yield* temporaryDirectory("tls"), "recorder")
    const { url } = yield* recorder({ tls })
    yield* (yield* RpcRunService.make({ url, ca: tls.ca })).record(record)
    expect(yield* Effect.flip((yield* RpcRunService.make({ url })).get(id))).toMatchObject({
      _tag: "Unavailable",
      message: expect.stringContaining("self-signed")
    })
  })
)

describe("fails with Unavailable", () => {
  const bothKinds = (client) => Effect.forEach([client.record(record), Stream.runDrain(client.watch(id))], Effect.flip)

  it.scopedLive.each([
    ["stays silent", () => {}, "within 300ms"],
    ["drops the connection", (request) => request.socket.destroy(), "socket hang up"],
    ["is a proxy's error page", (_, response) => response.writeHead(502).end("<html>"), "HTTP 502"],
    ["answers nothing", ndjson(""), "ended before"],
    ["stops inside a line", ndjson('{"_tag":"Ex'), "cut off"],
    ["answers another call", ndjson('{"_tag":"Exit","requestId":"x","exit":{"_tag":"Success"}}\n'), "ended before"]
  ])("when the server %s", ([, handle, message]) =>
    Effect.gen(function* () {
      const client = yield* clientOf(handle, message.startsWith("within") ? { deadline: 300 } : {})
      for (const error of yield* bothKinds(client)) {
        expect(error).toMatchObject({ _tag: "Unavailable", message: expect.stringContaining(message) })
      }
    })
  )

  it.scopedLive("for every call that waits for a connection to a silent server", () =>
    Effect.gen(function* () {
      const client = yield* clientOf(() => {}, { deadline: 500 })
      const calls = Array.from({ length: 100 }, (_, n) => Effect.delay(Effect.flip(client.update(update)), n * 4))
      const errors = yield* Effect.all(calls, { concurrency: "unbounded" })
      expect(new Set(errors.map(({ message }) => message))).toEqual(
        new Set(["the run service did not answer within 500ms"])
      )
    })
  )

  it.scopedLive("when the token cannot be sent, without showing it", () =>
    Effect.gen(function* () {
      const client = yield* clientOf(() => {}, { token: Effect.succeed(Redacted.make("hidden\nline")) })
      for (const error of yield* bothKinds(client)) {
        expect(error).toMatchObject({ _tag: "Unavailable", message: expect.not.stringContaining("hidden") })
      }
    })
  )

  it.scopedLive("until the server is up", () =>
    Effect.gen(function* () {
      const port = yield* freePort
      const client = yield* RpcRunService.make({ url: `http://127.0.0.1:${port}/` })
      for (const error of yield* bothKinds(client)) expect(error.message).toContain("ECONNREFUSED")
      yield* recorder({ port })
      yield* client.record(record)
    })
  )

  it.scopedLive("when the server shuts down under a watch", () =>
    Effect.gen(function* () {
      const scope = yield* Scope.make()
      const { url, runs } = yield* Scope.extend(recorder({ limits: { drainMs: 600_000 } }), scope)
      yield* runs.record(record)
      const watch = (yield* RpcRunService.make({ url })).watch(id)
      const error = yield* Effect.flip(Stream.runForEach(watch, () => Scope.close(scope, Exit.void)))
      expect(error).toMatchObject({ _tag: "Unavailable", message: "the server is shutting down" })
    })
  )
})

it.scopedLive("has 2,000 calls in flight at once, and a stuck one holds up none", () =>
  Effect.gen(function* () {
    const allArrived = yield* Effect.makeLatch()
    let arrived = 0
    const { url } = yield* recorder({ limits: { connections: 32, drainMs: 0 } }, () => ({
      get: () => Effect.never,
      update: () => Effect.suspend(() => (++arrived === 2_000 ? allArrived.open : allArrived.await))
    }))
    const client = yield* RpcRunService.make({ url, deadline: "50 seconds" })
    const stuck = yield* Effect.fork(client.get(id))
    yield* Effect.all(Array(2_000).fill(client.update(update)), { concurrency: "unbounded" })
    expect(yield* Fiber.poll(stuck)).toEqual(Option.none())
  })
)

it.scopedLive("reuses one connection for calls in turn", () =>
  Effect.gen(function* () {
    const sockets = new Set()
    const client = yield* clientOf((request, response) => {
      sockets.add(request.socket)
      request.on("data", (body) => {
        const exit = { _tag: "Exit", requestId: JSON.parse(body).id, exit: { _tag: "Success" } }
        ndjson(`${JSON.stringify(exit)}\n`)(request, response)
      })
    })
    yield* Effect.repeatN(Effect.delay(client.update(update), 10), 20)
    expect(sockets.size).toBeLessThanOrEqual(2)
  })
)

it.scopedLive("refuses a call that is too large, and carries large text whole beside it", () =>
  Effect.gen(function* () {
    const client = yield* RpcRunService.make(yield* recorder())
    const abortReason = "é€😀\u2028".repeat(20_000)
    const [tooLarge] = yield* Effect.all(
      [
        Effect.flip(client.record({ ...record, inputUri: "x".repeat(Limits.requestBytes) })),
        client.record({ ...record, status: { phase: "ABORTED", abortReason } })
      ],
      { concurrency: 2 }
    )
    expect(tooLarge).toMatchObject({ _tag: "RecordRejected", code: 8 })
    expect((yield* client.get(id)).abortReason === abortReason).toBe(true)
  })
)

it.scopedLive("releases the server's stream when the reader stops", () =>
  Effect.gen(function* () {
    let released = false
    const server = yield* recorder({}, (runs) => ({
      watch: (id) =>
        Stream.ensuring(
          runs.watch(id),
          Effect.sync(() => (released = true))
        )
    }))
    yield* server.runs.record(record)
    yield* Stream.runHead((yield* RpcRunService.make(server)).watch(id))
    yield* eventually(Effect.try(() => expect(released).toBe(true)))
  })
)

it.scopedLive("starts a span on the server only for a caller that is in one", () =>
  Effect.gen(function* () {
    const traces = []
    const noteTrace = Effect.map(Effect.option(Effect.currentSpan), (span) => void traces.push(span.value?.traceId))
    const client = yield* RpcRunService.make(yield* recorder({}, () => ({ update: () => noteTrace })))
    const span = yield* Effect.makeSpan("caller")
    yield* client.update(update)
    yield* Effect.withParentSpan(client.update(update), span)
    expect(traces).toEqual([undefined, span.traceId])
  })
)
