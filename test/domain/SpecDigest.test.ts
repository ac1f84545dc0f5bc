import { create } from "@bufbuild/protobuf"
import { WireType } from "@bufbuild/protobuf/wire"
import { expect, it } from "@effect/vitest"
import { TaskSpecSchema } from "../../src/domain/idl/flyteidl2/task/task_definition_pb.js"
import { jsonDigest, storedSpec } from "../../src/domain/SpecDigest.js"

it("gives the digests that Flyte's own tests expect", () => {
  const scalars = { integer: "18", floatValue: 1.3, stringValue: "lets test this", boolean: true }
  const rest = {
    datetime: "2019-03-29T12:00:00Z",
    duration: "0.001s",
    mapValue: { z: "last", a: "first" },
    collections: ["1", "2", "3"]
  }
  expect(jsonDigest(scalars)).toBe("GhPMTKvJfUPHK8U3vEmoi/wdVBx7IQSPqyjGXAZzquI=")
  expect(jsonDigest({ ...scalars, ...rest })).toBe("YpWyLCP1NW0DVk3Hj64tK70H/9t+5fQlj7yyDK2lSEQ=")
})

it("keeps apart specs that differ only in a field that it does not know", () => {
  const digestWith = (value) => {
    const spec = create(TaskSpecSchema, { taskTemplate: { type: "python" } })
    if (value) spec.taskTemplate.$unknown = [{ no: 900, wireType: WireType.Varint, data: Uint8Array.of(value) }]
    return storedSpec(TaskSpecSchema, spec).digest
  }
  expect(digestWith(0)).toBe(jsonDigest({ taskTemplate: { type: "python" } }))
  expect(new Set([0, 1, 2].map(digestWith)).size).toBe(3)
})

it("stores a spec that has no JSON form", () => {
  const spec = create(TaskSpecSchema, { taskTemplate: { custom: { ratio: NaN } } })
  expect(storedSpec(TaskSpecSchema, spec).digest).toMatch(/^[\w+/]{43}=$/)
})
