import { createFileRegistry, fromBinary } from "@bufbuild/protobuf"
import { FileDescriptorSetSchema } from "@bufbuild/protobuf/wkt"
import { beforeAll, expect, it } from "@effect/vitest"
import { Effect } from "effect"
import { readFileSync } from "node:fs"
import { own, upstream } from "../../scripts/idl/additions.js"
import { TaskSpecSchema, TraceSpecSchema } from "../../src/domain/idl/flyteidl2/task/task_definition_pb.js"
import { EventsProxyService } from "../../src/domain/idl/flyteidl2/workflow/events_proxy_service_pb.js"
import { InternalRunService } from "../../src/domain/idl/flyteidl2/workflow/internal_run_service_pb.js"
import { RunInfoSchema } from "../../src/domain/idl/flyteidl2/workflow/run_info_pb.js"
import { RunService } from "../../src/domain/idl/flyteidl2/workflow/run_service_pb.js"
import * as Python from "../support/servers/Python.js"

/** What Python has and we leave out. Binary callers' unknown fields are kept in what we store; JSON callers' are not. */
const knownGaps = [
  // Of RPCs that answer `unimplemented`.
  "task.Outputs.produced_artifacts",
  "workflow.CreateRunRequest.run_start_time",
  "workflow.SignalEventRequest.action_id",
  "workflow.SignalEventRequest.parent_action_name",
  "workflow.SignalEventRequest.payload",
  // Of features that the recorder has no part in.
  "task.RunSpec.default_settings",
  "task.TriggerAutomationSpec.artifact",
  "task.TriggerAutomationSpecType.TYPE_ARTIFACT",
  "workflow.ActionMetadata.recovered_from",
  "workflow.ActionMetadata.relation",
  "workflow.ClusterEvent.gpu_fault",
  "workflow.ErrorInfo.gpu_fault",
  "workflow.RecordActionRequest.recovered_from",
  "workflow.WatchActionsRequest.enable_run_store"
]

const short = (typeName) => typeName.replace("flyteidl2.", "")
const membersOf = (type) => type.fields ?? type.values ?? type.methods
const pathOf = (member) => `${short(member.parent.typeName)}.${member.name}`

/** The types, and all that their members refer to. */
const reachable = (roots) => {
  const types = new Set([...roots])
  for (const type of types) {
    for (const member of membersOf(type)) {
      for (const next of [member.message, member.enum, member.input, member.output]) if (next) types.add(next)
    }
  }
  return [...types].filter(({ typeName }) => typeName.startsWith("flyteidl2."))
}

/** All that the binary and JSON encodings depend on, by the path of each field, enum value and method. */
const shapesOf = (types) =>
  Object.fromEntries(
    types.flatMap(membersOf).map((member) => {
      const { number, type, typeName, label, jsonName, proto3Optional, inputType, outputType } = member.proto
      const details = { mapKey: member.mapKey, oneof: member.oneof?.name, kind: member.methodKind }
      const value = member.scalar ?? (member.message ?? member.enum)?.typeName
      const shape = { number, type, typeName, label, proto3Optional, inputType, outputType, value, ...details }
      return [pathOf(member), { ...shape, jsonName: member.jsonName ?? jsonName }]
    })
  )

/** The paths of what the additions declare on Flyte's types. */
const declared = (additions: typeof own) =>
  Object.entries(additions)
    .filter(([file]) => file.startsWith("flyteidl2/"))
    .flatMap(([file, { enums = {}, messages, renames = {}, services = {} }]) => {
      const within = (types, names) =>
        Object.entries(types).flatMap(([type, members]) => names(members).map((name) => `${type}.${name}`))
      return [
        ...within(messages, (fields) => fields.map((field) => /(\w+) =/.exec(field)[1])),
        ...within(enums, Object.keys),
        ...within(services, (methods) => methods),
        ...Object.entries(renames).map(([path, name]) => `${path.split(".")[0]}.${name}`)
      ].map((path) => `${file.split("/")[1]}.${path}`)
    })

const ourTypes = reachable([RunService, InternalRunService, EventsProxyService, RunInfoSchema])
const ours = shapesOf(ourTypes)
let python
const inPython = (types) => shapesOf(types.map(({ typeName }) => python.get(typeName)))
const missingIn = (types) => Object.keys(inPython(types)).filter((path) => !(path in ours))

beforeAll(async () => {
  const bytes = await Effect.runPromise(Effect.scoped(Effect.map(Python.protoset, (path) => readFileSync(path))))
  python = createFileRegistry(fromBinary(FileDescriptorSetSchema, bytes))
})

it("every field, enum value and method of Flyte's that we have, added or published, is the same in Python", () => {
  const paths = Object.keys(ours).filter((path) => !declared(own).includes(path))
  const pick = (shapes) => Object.fromEntries(paths.map((path) => [path, shapes[path]]))
  expect(paths).toEqual(expect.arrayContaining(declared(upstream)))
  expect(pick(ours)).toEqual(pick(inPython(ourTypes)))
})

it("none of our own fields takes a name or a number that Flyte uses or has reserved", () => {
  const fields = ourTypes.flatMap(membersOf).filter((member) => declared(own).includes(pathOf(member)))
  const collides = ({ name, number, parent }) => {
    const { field, reservedName, reservedRange } = python.getMessage(parent.typeName).proto
    return (
      field.some((other) => other.name === name || other.number === number) ||
      reservedName.includes(name) ||
      reservedRange.some(({ start, end }) => start <= number && number < end)
    )
  }
  expect(fields).toHaveLength(declared(own).length)
  expect(fields.filter(collides).map(pathOf)).toEqual([])
})

it("we know every field that a spec's digest can depend on", () => {
  expect(missingIn(reachable([TaskSpecSchema, TraceSpecSchema]))).toEqual([])
})

it("Python has nothing else that we lack, but for the known gaps", () => {
  expect(missingIn(ourTypes).sort()).toEqual(knownGaps.toSorted())
})
