import { create, fromBinary, toBinary } from "@bufbuild/protobuf"
import { FileDescriptorProtoSchema, ValueSchema } from "@bufbuild/protobuf/wkt"
import { expect, it } from "@effect/vitest"
import { FastCheck as fc, Struct } from "effect"
import { encodedEvents } from "../../src/domain/EncodedEvents.js"
import { RecordRequestSchema } from "../../src/domain/idl/flyteidl2/workflow/events_proxy_service_pb.js"
import { RecordActionEventsRequestSchema as Request } from "../../src/domain/idl/flyteidl2/workflow/internal_run_service_pb.js"
import { ActionEventSchema } from "../../src/domain/idl/flyteidl2/workflow/run_definition_pb.js"
import { EventHeadSchema } from "../../src/domain/idl/flyterecorder/v1/event_head_pb.js"
import { Limits } from "../../src/domain/Limits.js"
import { timestampOf } from "../../src/domain/Time.js"
import { countValues } from "../../src/domain/WireWalk.js"
import { actionEvent, actionId, epoch } from "../support/Records.js"

const failed = actionEvent(actionId(), "FAILED", {
  version: 300,
  reportedTime: timestampOf(epoch + 0.5),
  errorInfo: { message: "böse 💥", kind: 2 },
  logContext: { pods: [{ podName: "pod", containers: [{ containerName: "main" }] }] },
  clusterEvents: [{ message: "Pulled", count: -1 }]
})
const encode = (events) => toBinary(Request, create(Request, { events }))
const headOf = (event) => Struct.pick(event, ...EventHeadSchema.fields.map(({ localName }) => localName))

it("a head has the fields of Flyte's event, and both requests are one list of events", () => {
  const described = ({ message, name, number, proto }) => [name, number, proto.type, message?.typeName]
  expect(EventHeadSchema.fields.map(described)).toEqual(
    EventHeadSchema.fields.map(({ localName }) => described(ActionEventSchema.field[localName]))
  )
  expect(RecordRequestSchema.fields.map(described)).toEqual(Request.fields.map(described))
})

it("whatever damage is done to a request, events that are passed on decode to their heads", () => {
  const request = encode([failed, actionEvent(actionId("n1"), "RUNNING")])
  const damage = fc.array(fc.tuple(fc.nat(request.length - 1), fc.nat(255)), { maxLength: 3 })
  const passed = fc.sample(damage, { seed: 7257, numRuns: 5_000 }).filter((edits) => {
    const bytes = request.slice()
    for (const [at, byte] of edits) bytes[at] = byte
    const events = encodedEvents(bytes)
    if (events === undefined) return false
    const decoded = fromBinary(Request, bytes, { readUnknownFields: false }).events
    expect(events.map(({ head }) => headOf(head))).toEqual(decoded.map(headOf))
    expect(events.map((event) => fromBinary(ActionEventSchema, event.bytes, { readUnknownFields: false }))).toEqual(
      decoded
    )
    return true
  })
  expect(passed.length).toBeGreaterThan(1_000)
  expect(passed.length).toBeLessThan(4_000)
})

it.each([
  ["a number sent as text", "120101"],
  ["a field that outruns its parent", "0a021202" + "6162"],
  ["text that is not UTF-8", "5a02c328"],
  ["a number of more than 64 bits", "10ffffffffffffffffff02"],
  ["a field numbered 0", "0001"],
  ["a group", "a306a406"],
  ["a number that is cut short", "1080"]
])("an event with %s is not passed on", (_, hex) => {
  const event = Buffer.from(hex, "hex")
  expect(encodedEvents(Buffer.concat([Buffer.of(10, event.length), event]))).toBeUndefined()
})

it("an event whose message may need cutting is not passed on", () => {
  const wordy = actionEvent(actionId(), "FAILED", { errorInfo: { message: "x".repeat(Limits.messageBytes + 1) } })
  expect(encodedEvents(encode([failed, wordy]))).toBeUndefined()
})

it("events do not keep a request that holds more than them", () => {
  expect(encodedEvents(Buffer.concat([encode([failed]), Buffer.from("a0382a", "hex")]))).toBeUndefined()
})

it("values are counted in maps and packed lists, and not past the limits", () => {
  const count = (desc, init, limit = 100, deepest = 100) =>
    countValues(desc, toBinary(desc, create(desc, init)), limit, deepest)
  const inMap = { kind: { case: "structValue", value: { fields: { a: { kind: { case: "numberValue", value: 1 } } } } } }
  const packed = { sourceCodeInfo: { location: [{ path: [1, 300, -1] }] } }
  expect([count(ValueSchema, inMap), count(FileDescriptorProtoSchema, packed)]).toEqual([5, 6])
  expect(count(ValueSchema, inMap, 100, 2)).toBeUndefined()
  expect(count(FileDescriptorProtoSchema, { dependency: Array(50).fill("other.proto") }, 10)).toBe(11)
})
