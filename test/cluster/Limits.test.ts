import { toBinary } from "@bufbuild/protobuf"
import { BinaryWriter, WireType } from "@bufbuild/protobuf/wire"
import { describe, expect, it } from "@effect/vitest"
import { Array as Arr, Effect } from "effect"
import { gzipSync } from "node:zlib"
import { LiteralCollectionSchema, LiteralSchema } from "../../src/domain/idl/flyteidl2/core/literals_pb.js"
import {
  InternalRunService,
  RecordActionRequestSchema,
  UpdateActionStatusRequestSchema
} from "../../src/domain/idl/flyteidl2/workflow/internal_run_service_pb.js"
import { Limits } from "../../src/domain/Limits.js"
import { recordRequest } from "../../src/layers/connect/WriteMessages.js"
import { tooDense } from "../../src/domain/Density.js"
import { line } from "../../src/layers/rpc/Wire.js"
import { closed, send, socket, versions } from "../layers/http/Clients.js"
import * as Recorder from "../support/Recorder.js"
import { actionId, freshRoot, taskRecord } from "../support/Records.js"
import { eventually } from "../support/servers/Process.js"
import * as Proxy from "../support/servers/Proxy.js"
import { freshDatabase } from "../support/servers/Shared.js"

const heapMegabytes = 512
const depth = 20_000

/** The command with a capped heap. Whatever the test does to it, it must record an action afterwards. */
const test = (title: string, body) =>
  it.scopedLive(title, () =>
    Effect.gen(function* () {
      const database = yield* freshDatabase
      const toDatabase = yield* Proxy.start(Number(new URL(database).port))
      const recorder = yield* Recorder.start(["serve", "--database-url", toDatabase.through(database)], {
        nodeArgs: [`--max-old-space-size=${heapMegabytes}`]
      })
      const post = (path, type, body, { headers = {}, version = "HTTP/1.1" } = {}) =>
        send(version, recorder.url + path, {
          body,
          headers: { "content-type": `application/${type}`, ...headers }
        }).pipe(Effect.map(({ text }) => text))
      const call = (method, type, body, options?) =>
        post(`/${InternalRunService.typeName}/${method}`, type, body, options)
      const record = (id) =>
        call("RecordAction", "proto", toBinary(RecordActionRequestSchema, recordRequest(taskRecord(id))))
      const rpc = (tag, payload) => post("/rpc", "ndjson", line({ _tag: "Request", id: "1", tag, payload }))
      yield* Effect.gen(() => body({ ...recorder, toDatabase, post, call, record, rpc }))

      const id = freshRoot()
      yield* eventually(
        Effect.filterOrFail(Effect.zipRight(record(id), rpc("get", id)), (text) => text.includes('"Success"')),
        "30 seconds"
      )
    })
  )

const field = (number: number, bytes: Uint8Array) =>
  new BinaryWriter().tag(number, WireType.LengthDelimited).bytes(bytes).finish()

/** A collection in a collection, and so on. */
const deepLiteral = () =>
  Arr.range(1, depth / 10).reduce(
    (inner) =>
      field(LiteralSchema.field.collection.number, field(LiteralCollectionSchema.field.literals.number, inner)),
    new Uint8Array()
  )

describe("the command with a capped heap", () => {
  test("refuses a message that is too large, before or after decompression", function* ({ call, post }) {
    const tooLarge = Buffer.alloc(Limits.requestBytes + 1, " ")
    const bomb = Buffer.concat(Arr.replicate(gzipSync(tooLarge), 128))
    expect(yield* call("RecordAction", "proto", tooLarge)).toContain("resource_exhausted")
    expect(yield* post("/rpc", "ndjson", tooLarge)).toContain("larger than")
    for (const version of versions) {
      const gzip = { version, headers: { "content-encoding": "gzip" } }
      expect(yield* call("RecordAction", "proto", bomb, gzip)).toContain("resource_exhausted")
      expect(yield* post("/rpc", "ndjson", bomb, gzip)).toContain("no content encoding")
    }
  })

  test("refuses deep nesting, and too many events", function* ({ call, post, rpc }) {
    const binary = field(UpdateActionStatusRequestSchema.field.output.number, deepLiteral())
    expect(yield* call("UpdateActionStatus", "proto", binary)).toContain("recursion depth")
    const json = `{"output":${'{"collection":{"literals":['.repeat(depth)}${"]}}".repeat(depth)}}`
    expect(yield* call("UpdateActionStatus", "json", json)).toContain("recursion depth")

    const status = { phase: "SUCCEEDED", output: Buffer.from(deepLiteral()).toString("base64") }
    expect(yield* rpc("update", { id: actionId(), status })).toContain("not base64 of a flyteidl2.core.Literal")
    const nested = `{"_tag":"Request","id":"1","tag":"update","payload":${"[".repeat(depth)}${"]".repeat(depth)}}`
    expect(yield* post("/rpc", "ndjson", nested)).toContain("the payload cannot be read")

    const count = Limits.eventsPerCall + 1
    const events = JSON.stringify({ events: Arr.replicate({}, count) })
    expect(yield* call("RecordActionEvents", "json", events)).toContain(`${Limits.eventsPerCall}`)
    expect(yield* rpc("recordEvents", { events: Arr.replicate("", count) })).toContain(`${Limits.eventsPerCall}`)
  })

  test("refuses a message of the largest size that holds nothing but empty events", function* ({ call }) {
    const emptyEvents = Buffer.alloc(Limits.requestBytes, field(1, new Uint8Array()))
    expect(yield* call("RecordActionEvents", "proto", emptyEvents)).toContain(tooDense)
  })

  test("refuses some of many large bodies while the database is frozen", function* ({ call, toDatabase }) {
    const inputUri = "x".repeat(Limits.requestBytes - 1024)
    const body = toBinary(RecordActionRequestSchema, recordRequest(taskRecord(actionId(), { inputUri })))
    const headers = { "content-length": body.length }
    yield* toDatabase.freeze
    const answers = yield* Effect.replicateEffect(call("RecordAction", "proto", body, { headers }), 40, {
      concurrency: "unbounded"
    })
    expect(answers).toContainEqual(expect.stringContaining("large requests"))
    yield* toDatabase.thaw
  })

  test("closes connections that are silent or never finish their headers", function* ({ port }) {
    const starts = ["", "POST /rpc HTTP/1.1\r\nhost: localhost\r\n", "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"]
    const sockets = yield* Effect.forEach(Arr.replicate(starts, 100).flat(), (sent) => socket(port, sent))
    yield* Effect.forEach(sockets, closed)
  })
})
