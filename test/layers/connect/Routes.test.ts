import { create, toBinary } from "@bufbuild/protobuf"
import { WireType } from "@bufbuild/protobuf/wire"
import { Code, createClient } from "@connectrpc/connect"
import { compressionGzip, createConnectTransport, createGrpcTransport } from "@connectrpc/connect-node"
import { describe, expect, it } from "@effect/vitest"
import { Chunk, Effect, Exit, Fiber, Logger, Mailbox, Scope, Stream } from "effect"
import * as http2 from "node:http2"
import { gzipSync } from "node:zlib"
import { Unavailable, VerificationFailed } from "../../../src/domain/Errors.js"
import { actionIdentifier } from "../../../src/domain/Identifiers.js"
import { EventsProxyService } from "../../../src/domain/idl/flyteidl2/workflow/events_proxy_service_pb.js"
import { InternalRunService } from "../../../src/domain/idl/flyteidl2/workflow/internal_run_service_pb.js"
import { ActionEventSchema } from "../../../src/domain/idl/flyteidl2/workflow/run_definition_pb.js"
import { RunService } from "../../../src/domain/idl/flyteidl2/workflow/run_service_pb.js"
import { TaskSpecSchema } from "../../../src/domain/idl/flyteidl2/task/task_definition_pb.js"
import { Limits } from "../../../src/domain/Limits.js"
import { streamWindow } from "../../../src/layers/connect/Pipeline.js"
import { permissionFor } from "../../../src/layers/connect/Routes.js"
import { listen } from "./Listen.js"
import { served, settled } from "./Served.js"
import * as Records from "../../support/Records.js"

const id = Records.actionId()
const record = Records.taskRecord(id)
const actionId = actionIdentifier(id)
const task = { actionId, spec: record.spec }
const running = { actionId, status: { phase: 4 } }
const recordPath = `/${InternalRunService.typeName}/RecordAction`

const transports = {
  "Connect binary": (baseUrl) => createConnectTransport({ baseUrl, httpVersion: "2" }),
  "Connect JSON": (baseUrl) => createConnectTransport({ baseUrl, httpVersion: "2", useBinaryFormat: false }),
  "Connect with gzip": (baseUrl) =>
    createConnectTransport({ baseUrl, httpVersion: "2", sendCompression: compressionGzip, compressMinBytes: 0 }),
  // By default Node lets a client buffer less than the largest request.
  gRPC: (baseUrl) => createGrpcTransport({ baseUrl, nodeOptions: { maxSessionMemory: 64 } })
}

const clientsOf = (handler, connect = transports.gRPC) =>
  Effect.map(listen(handler, http2.createServer), ({ url }) => {
    const transport = connect(url)
    return {
      internal: createClient(InternalRunService, transport),
      proxy: createClient(EventsProxyService, transport),
      reads: createClient(RunService, transport)
    }
  })

const setUp = (replace?, connect?) =>
  Effect.gen(function* () {
    const { handler, runs } = yield* served(replace)
    return { runs, ...(yield* clientsOf(handler, connect)) }
  })

const call = (promise) => Effect.tryPromise({ try: () => promise, catch: (error) => error })
const incoming = (replies) => Stream.fromAsyncIterable(replies, (error) => error)
async function* outgoing(requests) {
  yield* requests
}
const exchange = (method, requests) =>
  Effect.map(Stream.runCollect(incoming(method(outgoing(requests)))), Chunk.toArray)
const outcomes = (replies) => replies.map(({ nonce, response }) => [nonce, response.status.code])

const post = (body, headers) =>
  Effect.gen(function* () {
    const { url } = yield* listen((yield* served()).handler)
    const response = yield* call(fetch(url + recordPath, { method: "POST", body, headers }))
    return yield* call(response.json())
  })

describe.each(Object.entries(transports))("over %s", (_, connect) => {
  it.scopedLive("a record with a status is stored, and a missing row is named in the reply", () =>
    Effect.gen(function* () {
      const { internal, runs } = yield* setUp(undefined, connect)
      expect(yield* call(internal.updateActionStatus(running))).toMatchObject({
        status: { code: 5 },
        rowVerified: true
      })
      const failed = { ...task, status: { phase: 6, attempts: 2 }, errorInfo: { message: "boom", kind: 2 } }
      expect(yield* call(internal.recordAction(failed))).toMatchObject({
        actionId,
        status: { code: 0 },
        statusApplied: true
      })
      expect(yield* runs.get(id)).toMatchObject({
        phase: "FAILED",
        attempts: 2,
        error: { message: "boom", kind: "SYSTEM" }
      })
    })
  )

  it.scopedLive("each stream echoes nonces, and an invalid message fails alone", () =>
    Effect.gen(function* () {
      const { internal, runs } = yield* setUp(undefined, connect)
      const records = yield* exchange(internal.recordActionStream, [{}, { request: task }])
      expect(records.map(({ response }) => response.status.code)).toEqual([3, 0])
      const updates = [running, undefined, { actionId, status: { phase: 5 } }].map((request, index) => ({
        request,
        nonce: BigInt(index + 7)
      }))
      expect(outcomes(yield* exchange(internal.updateActionStatusStream, updates))).toEqual([
        [7n, 0],
        [8n, 3],
        [9n, 0]
      ])
      const events = [{ nonce: 1n }, { nonce: 2n, request: { event: { id: actionId, attempt: 1, phase: 5 } } }]
      expect(outcomes(yield* exchange(internal.recordActionEventStream, events))).toEqual([
        [1n, 3],
        [2n, 0]
      ])
      expect(yield* runs.get(id)).toMatchObject({ phase: "SUCCEEDED", history: [{ attempt: 1 }] })
    })
  )
})

it.scopedLive.each([
  ["recordAction", { actionId }, "task, trace and condition"],
  ["recordAction", { spec: record.spec }, "run.project"],
  ["recordAction", { ...task, status: { phase: 99 } }, "status.phase 99"],
  ["updateActionStatus", { actionId }, "status is required"],
  ["updateActionStatus", { actionId, status: {} }, "status.phase is required"],
  ["updateActionStatus", { actionId, status: { phase: -1 } }, "status.phase -1"],
  ["updateActionStatus", { actionId, status: { phase: 4, cacheStatus: 99 } }, "cache_status"],
  ["recordActionEvents", { events: [{}] }, "events[0]"]
])("an invalid request is refused in its reply, by field (%#)", ([method, request, named]) =>
  Effect.gen(function* () {
    const { internal } = yield* setUp()
    expect((yield* call(internal[method](request))).status).toMatchObject({
      code: 3,
      message: expect.stringContaining(named)
    })
  })
)

it.scopedLive("a record whose status has no phase is queued", () =>
  Effect.gen(function* () {
    const { internal, runs } = yield* setUp()
    yield* call(internal.recordAction({ ...task, status: {} }))
    expect((yield* runs.get(id)).phase).toBe("QUEUED")
  })
)

it.scopedLive("failures keep their codes: in the reply, and from the events proxy as an RPC error", () =>
  Effect.gen(function* () {
    const { internal, proxy } = yield* setUp(() => ({
      update: () => new VerificationFailed({ message: "unknown" }),
      recordEvents: () => new Unavailable({ message: "down" })
    }))
    expect((yield* call(internal.updateActionStatus(running))).status.code).toBe(13)
    expect((yield* call(internal.recordActionEvents({}))).status.code).toBe(14)
    expect((yield* Effect.flip(call(proxy.record({})))).code).toBe(Code.Unavailable)
  })
)

it.scopedLive("an invalid event fails alone among those that a stream sends together", () =>
  Effect.gen(function* () {
    const { internal, runs } = yield* setUp()
    yield* runs.record(record)
    const requests = [1, 99, 4].map((phase) => ({
      nonce: BigInt(phase),
      request: { event: { id: actionId, attempt: 1, phase } }
    }))
    expect(outcomes(yield* exchange(internal.recordActionEventStream, requests))).toEqual([
      [1n, 0],
      [99n, 3],
      [4n, 0]
    ])
    expect((yield* runs.get(id)).history[0].phaseTransitions.map(({ phase }) => phase)).toEqual([1, 4])
  })
)

it.scopedLive("events are stored as they were sent, and a long message is cut", () =>
  Effect.gen(function* () {
    const { internal, proxy, runs } = yield* setUp()
    yield* runs.record(record)
    const started = Records.actionEvent(id, "RUNNING", { logContext: { primaryPodName: "pöd" } })
    const { status } = yield* call(internal.recordActionEvents({ events: [started, { ...started, phase: 99 }] }))
    expect(status).toMatchObject({ code: 3, message: expect.stringContaining("events[1]: phase 99") })
    const errorInfo = { message: "x".repeat(2 * Limits.messageBytes) }
    yield* call(proxy.record({ events: [Records.actionEvent(id, "FAILED", { errorInfo })] }))
    const [attempt] = (yield* runs.get(id)).history
    expect(attempt.logContext).toEqual(started.logContext)
    expect(attempt.errorInfo.message.length).toBeLessThanOrEqual(Limits.messageBytes)
  })
)

it.scopedLive("a stream's long message is cut, and the events beside it are kept", () =>
  Effect.gen(function* () {
    const { internal, runs } = yield* setUp()
    yield* runs.record(record)
    const started = Records.actionEvent(id, "RUNNING", { logContext: { primaryPodName: "pöd" } })
    const failed = Records.actionEvent(id, "FAILED", { errorInfo: { message: "x".repeat(2 * Limits.messageBytes) } })
    const initializing = Records.actionEvent(id, "INITIALIZING")
    const requests = [started, failed, initializing].map((event) => ({ request: { event } }))
    const replies = yield* exchange(internal.recordActionEventStream, requests)
    expect(replies.map(({ response }) => [response.actionId.name, response.status.code])).toEqual(
      Array(3).fill([id.name, 0])
    )
    const [attempt] = (yield* runs.get(id)).history
    expect(attempt.logContext).toEqual(started.logContext)
    expect(attempt.phaseTransitions).toHaveLength(3)
    expect(attempt.errorInfo.message.length).toBeLessThanOrEqual(Limits.messageBytes)
  })
)

it.scopedLive("a wrapper may change a record's task without touching the next record's", () =>
  Effect.gen(function* () {
    const { internal, runs } = yield* setUp((runs) => ({
      record: (record) => {
        record.spec.value.spec.shortName += `-${record.id.name}`
        return runs.record(record)
      }
    }))
    for (const name of ["n1", "n2"]) yield* call(internal.recordAction({ ...task, actionId: { ...actionId, name } }))
    expect((yield* runs.get({ ...id, name: "n2" })).spec.value.shortName).toBe("main-n2")
  })
)

it.scopedLive("unknown fields of specs and events survive", () =>
  Effect.gen(function* () {
    const $unknown = [{ no: 900, wireType: WireType.Varint, data: Uint8Array.of(42) }]
    const received = []
    const { internal, proxy, runs } = yield* setUp(() => ({
      recordEvents: (events) => Effect.sync(() => received.push(...events))
    }))
    const spec = { ...create(TaskSpecSchema, { shortName: "new" }), $unknown }
    const event = { ...create(ActionEventSchema, { id: actionId }), $unknown }
    yield* call(internal.recordAction({ actionId, spec: { case: "task", value: { spec } } }))
    yield* call(proxy.record({ events: [event] }))
    expect(toBinary(TaskSpecSchema, (yield* runs.get(id)).spec.value)).toEqual(toBinary(TaskSpecSchema, spec))
    expect(toBinary(ActionEventSchema, received[0])).toEqual(toBinary(ActionEventSchema, event))
  })
)

it.scopedLive("a request past the size limit is refused, compressed or not", () =>
  Effect.gen(function* () {
    const body = Buffer.alloc(Limits.requestBytes + 1)
    const bomb = yield* post(gzipSync(body), { "content-type": "application/proto", "content-encoding": "gzip" })
    expect(bomb.code).toBe("resource_exhausted")
    const { internal } = yield* setUp()
    const large = internal.recordAction({ ...task, inputUri: body.toString() })
    expect((yield* Effect.flip(call(large))).code).toBe(Code.ResourceExhausted)
  })
)

it.scopedLive("a defect is logged, and the caller is told only that it is internal", () =>
  Effect.gen(function* () {
    const logged = []
    const { internal } = yield* setUp(() => ({ update: () => Effect.die("private detail") })).pipe(
      Effect.provide(
        Logger.replace(
          Logger.defaultLogger,
          Logger.map(Logger.stringLogger, (line) => logged.push(line))
        )
      )
    )
    for (const failing of [
      call(internal.updateActionStatus(running)),
      exchange(internal.updateActionStatusStream, [{ request: running }])
    ]) {
      expect(yield* Effect.flip(failing)).toMatchObject({
        code: Code.Internal,
        message: expect.not.stringContaining("private")
      })
    }
    expect(logged).toEqual([expect.stringContaining("private detail"), expect.stringContaining("private detail")])
  })
)

it.scopedLive("a call is interrupted when its client leaves", () =>
  Effect.gen(function* () {
    const [started, interrupted] = [yield* Effect.makeLatch(), yield* Effect.makeLatch()]
    const { internal } = yield* setUp(() => ({
      update: () => Effect.onInterrupt(Effect.zipRight(started.open, Effect.never), () => interrupted.open)
    }))
    const caller = yield* Effect.fork(Effect.tryPromise((signal) => internal.updateActionStatus(running, { signal })))
    yield* started.await
    yield* Fiber.interrupt(caller)
    expect(yield* Effect.isSuccess(Effect.timeout(interrupted.await, "10 seconds"))).toBe(true)
  })
)

it.scopedLive("only a call with a traceparent gets a span, in the caller's trace", () =>
  Effect.gen(function* () {
    const traces = []
    const { internal } = yield* setUp(() => ({
      update: () =>
        Effect.match(Effect.currentSpan, {
          onFailure: () => traces.push("none"),
          onSuccess: (span) => traces.push(span.traceId)
        })
    }))
    yield* call(internal.updateActionStatus(running))
    yield* call(
      internal.updateActionStatus(running, { headers: { traceparent: `00-${"a".repeat(32)}-${"b".repeat(16)}-01` } })
    )
    expect(traces).toEqual(["none", "a".repeat(32)])
  })
)

it.scopedLive("a stream starts its messages together and in order, and replies in order", () =>
  Effect.gen(function* () {
    const started = []
    const lastStarted = yield* Effect.makeLatch()
    const order = Array.from({ length: 500 }, (_, index) => index)
    const { internal } = yield* setUp(() => ({
      update: ({ status }) => (started.push(status.attempts) === order.length ? lastStarted.open : lastStarted.await)
    }))
    const requests = order.map((attempts) => ({
      nonce: BigInt(attempts),
      request: { actionId, status: { phase: 4, attempts } }
    }))
    const replies = yield* exchange(internal.updateActionStatusStream, requests)
    expect(started).toEqual(order)
    expect(replies.map(({ nonce }) => Number(nonce))).toEqual(order)
  })
)

/** Opens a stream that sends this request 20,000 times and reads no reply. Gives how many the server started. */
const flood = (request, outcome) =>
  Effect.gen(function* () {
    let started = 0
    const { internal } = yield* setUp(() => ({ update: () => (started++, outcome) }))
    const requests = outgoing(Array(20_000).fill({ request }))
    yield* Effect.forkScoped(
      Effect.tryPromise((signal) =>
        internal
          .updateActionStatusStream(requests, { signal })
          [Symbol.asyncIterator]()
          .next()
          .then(() => new Promise(() => {}))
      )
    )
    return yield* settled(() => started)
  })

it.scopedLive("a stream stops reading at its window, in messages and in the memory that they hold", () =>
  Effect.gen(function* () {
    expect(yield* flood(running, Effect.never)).toBe(streamWindow.messages)
    expect(yield* flood({ ...running, abortReason: "x".repeat(streamWindow.bytes / 4) }, Effect.never)).toBe(4)
    const values = Array(streamWindow.bytes / 256).fill({})
    const dense = { ...running, output: { value: { case: "collection", value: { literals: values } } } }
    expect(yield* flood(dense, Effect.never)).toBe(4)
  })
)

it.scopedLive("a client that reads no replies is no longer read from", () =>
  Effect.gen(function* () {
    const wordy = { ...running, actionId: { ...actionId, name: "n".repeat(500) } }
    expect(yield* flood(wordy, Effect.void)).toBeLessThan(3 * streamWindow.messages)
  })
)

it.scopedLive("a lone message is answered at once, and open streams end as unavailable with the scope", () =>
  Effect.gen(function* () {
    const scope = yield* Scope.make()
    const { handler, runs } = yield* Scope.extend(served(), scope)
    const { internal, reads } = yield* clientsOf(handler)
    yield* runs.record(record)
    const requests = outgoing([{ request: running }, new Promise(() => {})])
    const streams = [internal.updateActionStatusStream(requests), reads.watchActionDetails({ actionId })]
    const inboxes = yield* Effect.forEach(streams, (replies) => Mailbox.fromStream(incoming(replies)))
    for (const inbox of inboxes) yield* inbox.take
    yield* Scope.close(scope, Exit.void)
    for (const inbox of inboxes) {
      expect((yield* Effect.flip(Stream.runDrain(Mailbox.toStream(inbox)))).code).toBe(Code.Unavailable)
    }
  })
)

it("reads need the read permission, and all else that is served needs write", () => {
  expect(permissionFor(`/${RunService.typeName}/ListRuns`)).toBe("read")
  expect(permissionFor(recordPath)).toBe("write")
  expect(permissionFor(`/${EventsProxyService.typeName}/Record`)).toBe("write")
  expect(permissionFor("/flyterecorder.v1.RecorderService/CheckActions")).toBe("write")
  expect(permissionFor("/healthz")).toBeUndefined()
})
