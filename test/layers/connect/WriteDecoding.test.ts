import { create, fromBinary, toBinary } from "@bufbuild/protobuf"
import { expect, it } from "@effect/vitest"
import { FastCheck as fc } from "effect"
import {
  RecordActionEventRequestSchema as EventRequest,
  RecordActionEventStreamRequestSchema as StreamedEvent,
  RecordActionRequestSchema as Request,
  RecordActionStreamRequestSchema as Streamed
} from "../../../src/domain/idl/flyteidl2/workflow/internal_run_service_pb.js"
import { ActionEventSchema } from "../../../src/domain/idl/flyteidl2/workflow/run_definition_pb.js"
import { withField } from "../../../src/domain/WireFields.js"
import {
  recordFromBinary,
  streamedEventFromBinary,
  streamedRecordFromBinary
} from "../../../src/layers/connect/WriteDecoding.js"
import { recordRequest } from "../../../src/layers/connect/WriteMessages.js"
import { actionEvent, actionId, taskRecord } from "../../support/Records.js"

const encode = (init) => toBinary(Request, create(Request, init))
const whole = (name) => encode(recordRequest(taskRecord(actionId(name), { status: { phase: "RUNNING" } })))

it("decodes as the library does, however often and in whatever order the fields come", () => {
  const part = fc.constantFrom(
    whole("a0"),
    encode({ parent: "a0", labels: { team: "red" } }),
    encode({ spec: { case: "task", value: { queue: "gpu" } } }),
    encode({ spec: { case: "task", value: {} } }),
    encode({ spec: { case: "trace", value: { name: "trace" } } }),
    Buffer.from("a0382a", "hex")
  )
  fc.assert(
    fc.property(fc.array(fc.array(part, { maxLength: 3 }), { maxLength: 2 }), (requests) => {
      const encoded = requests.map((parts) => Buffer.concat(parts))
      for (const bytes of encoded) expect(recordFromBinary(bytes)).toEqual(fromBinary(Request, bytes))
      const streamed = encoded.reduce((bytes, one) => withField(bytes, Streamed.field.request, one), Buffer.alloc(0))
      expect(streamedRecordFromBinary(streamed)).toEqual(fromBinary(Streamed, streamed))
    }),
    { seed: 7257, numRuns: 300 }
  )
})

it("records of one task share it", () => {
  expect(recordFromBinary(whole("n1")).spec.value).toBe(recordFromBinary(whole("n2")).spec.value)
})

it("a streamed event stays encoded only where that changes neither it nor its nonce", () => {
  const request = (event) => toBinary(EventRequest, create(EventRequest, { event }))
  const inRequest = fc.constantFrom(
    request(actionEvent(actionId(), "RUNNING")),
    request({ cluster: "east" }),
    Buffer.from("a0382a", "hex")
  )
  const part = fc.oneof(
    fc
      .array(inRequest, { maxLength: 2 })
      .map((parts) => withField(Buffer.alloc(0), StreamedEvent.field.request, Buffer.concat(parts))),
    fc.bigInt(1n, 2n ** 62n).map((nonce) => toBinary(StreamedEvent, create(StreamedEvent, { nonce })))
  )
  const stayEncoded = fc.sample(fc.array(part, { maxLength: 3 }), { seed: 7257, numRuns: 500 }).filter((parts) => {
    const bytes = Buffer.concat(parts)
    const [ours, expected] = [streamedEventFromBinary(bytes), fromBinary(StreamedEvent, bytes)]
    const event = ours.request?.event
    expect(ours.nonce).toBe(expected.nonce)
    expect(event?.bytes ? fromBinary(ActionEventSchema, event.bytes) : event).toEqual(expected.request?.event)
    return event?.bytes !== undefined
  })
  expect(stayEncoded.length).toBeGreaterThan(10)
})
