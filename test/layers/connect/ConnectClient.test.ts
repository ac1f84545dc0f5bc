import { ConnectError } from "@connectrpc/connect"
import { connectNodeAdapter } from "@connectrpc/connect-node"
import { describe, expect, it } from "@effect/vitest"
import { Effect, Layer, Redacted } from "effect"
import { once } from "node:events"
import { actionKey } from "../../../src/domain/ActionId.js"
import { InternalRunService } from "../../../src/domain/idl/flyteidl2/workflow/internal_run_service_pb.js"
import { RecorderService } from "../../../src/domain/idl/flyterecorder/v1/recorder_pb.js"
import { maxConnections } from "../../../src/layers/connect/Channel.js"
import * as ConnectClient from "../../../src/layers/connect/ConnectClient.js"
import { runServiceContract } from "../../contract/RunServiceContract.js"
import * as StockFlyte from "../../support/StockFlyte.js"
import { listen } from "./Listen.js"
import { served } from "./Served.js"
import * as Records from "../../support/Records.js"

const id = Records.actionId()
const record = Records.taskRecord(id)
const running = { id, status: { phase: "RUNNING" } } as const

const connect = (handler, options = {}) =>
  Effect.gen(function* () {
    const server = yield* listen(handler)
    return { ...server, runs: yield* ConnectClient.make({ url: server.url, ...options }) }
  })

/** A recorder that answers every write in this way. */
const answering = (answer) =>
  connectNodeAdapter({
    routes: (router) =>
      router
        .service(InternalRunService, { recordAction: answer, updateActionStatus: answer })
        .service(RecorderService, { checkActions: () => ({}) })
  })

const failureTags = (runs) =>
  Effect.forEach([runs.update(running), runs.record(record)], (write) =>
    Effect.map(Effect.flip(write), (error) => error._tag)
  )

const many = (count, effect) => Effect.all(Array(count).fill(effect), { concurrency: "unbounded" })

runServiceContract(
  "over Connect",
  Layer.unwrapScoped(
    Effect.gen(function* () {
      const { handler } = yield* served()
      return ConnectClient.layer({ url: (yield* listen(handler)).url })
    })
  )
)

describe.each([
  ["in the reply", (code) => ({ status: { code } })],
  ["as an RPC error", (code) => Promise.reject(new ConnectError("no", code))]
])("a failure %s", (_, fail) => {
  it.scopedLive.each([
    [5, "ActionNotFound", "RecordRejected"],
    [13, "VerificationFailed", "RecordRejected"],
    [14, "Unavailable", "Unavailable"],
    [4, "Unavailable", "Unavailable"],
    [3, "RequestRefused", "RecordRejected"],
    [16, "RequestRefused", "RecordRejected"]
  ])("with code %s is %s for an update and %s for a record", ([code, ...tags]) =>
    Effect.gen(function* () {
      const { runs } = yield* connect(answering(() => fail(code)))
      expect(yield* failureTags(runs)).toEqual(tags)
    })
  )
})

it.scopedLive.each([
  ["a reply with no status", answering(() => ({})), ["RequestRefused", "RecordRejected"]],
  ["a proxy's 404", (_, response) => response.writeHead(404).end("not found"), ["RequestRefused", "RecordRejected"]],
  [
    "a proxy's 404 in JSON",
    (_, response) => response.writeHead(404, { "content-type": "application/json" }).end('{"code":5}'),
    ["RequestRefused", "RecordRejected"]
  ],
  ["a proxy's 503", (_, response) => response.writeHead(503).end(), ["Unavailable", "Unavailable"]],
  ["a cut connection", (request) => request.socket.destroy(), ["Unavailable", "Unavailable"]],
  ["an answer that is not HTTP", (request) => request.socket.end("nonsense\r\n"), ["Unavailable", "Unavailable"]]
])("%s is neither success nor a missing row", ([, handler, tags]) =>
  Effect.gen(function* () {
    expect(yield* failureTags((yield* connect(handler)).runs)).toEqual(tags)
  })
)

it.scopedLive("a check with too few answers does not read as missing rows", () =>
  Effect.gen(function* () {
    const { runs } = yield* connect(answering(() => ({})))
    expect((yield* Effect.flip(runs.check([id])))._tag).toBe("VerificationFailed")
  })
)

it.scopedLive("the token is asked for on each call, and a malformed one is not quoted", () =>
  Effect.gen(function* () {
    const tokens = ["first", "second", "secret\nline"]
    const seen = []
    const { runs } = yield* connect(
      answering((_, context) => (seen.push(context.requestHeader.get("authorization")), { status: {} })),
      { token: Effect.sync(() => Redacted.make(tokens.shift())) }
    )
    yield* Effect.repeatN(runs.record(record), 1)
    expect(seen).toEqual(["Bearer first", "Bearer second"])
    expect(yield* Effect.flip(runs.record(record))).toMatchObject({
      code: 16,
      message: expect.not.stringContaining("secret")
    })
  })
)

it.scopedLive("calls share a bounded set of connections, and waiting for one does not count against the deadline", () =>
  Effect.gen(function* () {
    const slow = answering(() => Effect.runPromise(Effect.as(Effect.sleep("700 millis"), { status: {} })))
    const { runs, sockets } = yield* connect(slow, { deadline: "3 seconds" })
    yield* many(5 * maxConnections, runs.record(record))
    expect(sockets).toHaveLength(maxConnections)
  })
)

it.scopedLive("a frozen server fails the waiting calls too, and its connections are not used again", () =>
  Effect.gen(function* () {
    const { handler } = yield* served()
    const frozen = new Set()
    let freezing = false
    let unanswered = 0
    const { runs, sockets } = yield* connect(
      (request, response) => (freezing || frozen.has(request.socket) ? unanswered++ : handler(request, response)),
      { deadline: "1 second" }
    )
    yield* many(10, runs.record(record))
    for (const socket of sockets) frozen.add(socket)
    expect((yield* Effect.flip(runs.record(record)))._tag).toBe("Unavailable")
    yield* runs.record(record)

    freezing = true
    const errors = yield* many(10 * maxConnections, Effect.flip(runs.record(record)))
    expect(new Set(errors.map((error) => error._tag))).toEqual(new Set(["Unavailable"]))
    expect(unanswered).toBeLessThanOrEqual(1 + maxConnections)
  })
)

it.scopedLive("connections close with the scope", () =>
  Effect.gen(function* () {
    const { sockets, url } = yield* listen((yield* served()).handler)
    yield* Effect.scoped(Effect.flatMap(ConnectClient.make({ url }), (runs) => runs.record(record)))
    const closed = Effect.promise(() => once(sockets[0], "close"))
    expect(yield* Effect.isSuccess(Effect.timeout(closed, "3 seconds"))).toBe(true)
  })
)

it.scopedLive("a recorder needs one call a write, and a swap for Flyte's server is noticed from its reply", () =>
  Effect.gen(function* () {
    let { handler } = yield* served()
    let calls = 0
    const { runs } = yield* connect((request, response) => (calls++, handler(request, response)))
    yield* runs.record({ ...record, status: { phase: "INITIALIZING" } })
    yield* runs.update(running)
    expect(calls).toBe(2)

    const flyte = yield* StockFlyte.start
    handler = flyte.handler
    expect((yield* Effect.flip(runs.update(running)))._tag).toBe("ActionNotFound")
    yield* runs.record({ ...record, status: { phase: "SUCCEEDED" } })
    expect(flyte.rows.get(actionKey(id)).phase).toBe(5)
  })
)
