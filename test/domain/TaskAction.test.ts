import { create, fromBinary, toBinary } from "@bufbuild/protobuf"
import { expect, it } from "@effect/vitest"
import { Either, FastCheck, Predicate } from "effect"
import { recordChange, rowDefinitions } from "../../src/domain/RowEncoding.js"
import { asDeleted, decodeTaskAction } from "../../src/domain/TaskAction.js"
import { hasReadableSpec, recordOf } from "../../src/domain/TaskActionRecord.js"
import { TaskTemplateSchema } from "../../src/domain/idl/flyteidl2/core/tasks_pb.js"
import { RecordActionRequestSchema } from "../../src/domain/idl/flyteidl2/workflow/internal_run_service_pb.js"
import { recordRequest } from "../../src/layers/connect/WriteMessages.js"
import { recordProblem } from "../../src/domain/Validation.js"
import { conditionAction, taskAction } from "../../src/layers/memory/TaskActionBuilder.js"

const decode = (object: unknown) => Either.getOrThrow(decodeTaskAction(object))

it.each(["QUEUED", "INITIALIZING", "RUNNING", "PAUSED", "SUCCEEDED", "FAILED", "TIMED_OUT"] as const)(
  "reads %s from the conditions",
  (phase) => {
    expect(decode(taskAction({ phase, attempts: 2 }))).toMatchObject({ status: { phase, attempts: 2 }, problems: [] })
  }
)

it("a TaskAction without a status is QUEUED in its first attempt", () => {
  expect(decode(taskAction()).status).toMatchObject({ phase: "QUEUED", attempts: 1, endedAt: undefined })
})

it("a failure has the object's own times and error, and a deletion leaves them", () => {
  const error = { message: "out of memory", kind: "SYSTEM" } as const
  const failed = decode(taskAction({ phase: "FAILED", createdAt: 1_000, endedAt: 9_000, error }))
  expect(asDeleted(failed, 20_000).status).toMatchObject({ phase: "FAILED", startedAt: 1_000, endedAt: 9_000, error })
  expect(asDeleted(decode(taskAction()), 20_000).status).toMatchObject({ phase: "ABORTED", endedAt: 20_000 })
})

it("a task's record has its template, and a root's has only the run's own labels", () => {
  const object = taskAction({ labels: { team: "ml" }, task: { name: "etl.load", version: "v7", specBytes: 3_000 } })
  const record = recordOf(decode(object))
  expect(hasReadableSpec(decode(object))).toBe(true)
  expect(record.labels).toEqual({ team: "ml" })
  expect(record.spec.value).toMatchObject({ id: { name: "etl.load", version: "v7" }, spec: { shortName: "load" } })
  expect(Buffer.byteLength(object.spec.taskTemplate, "base64")).toBeCloseTo(3_000, -2)
})

it("a signalled condition's record has the value and who sent it", () => {
  expect(recordOf(decode(conditionAction({ signal: 42n, signalledBy: "ops" })))).toMatchObject({
    spec: { case: "condition", value: { name: "approval" } },
    status: {
      phase: "SUCCEEDED",
      output: { value: { value: { value: { value: { value: { case: "integer", value: 42n } } } } } },
      principal: { principal: { value: { id: { subject: "ops" } } } }
    }
  })
})

it("an object that names no action is refused, with the fields that it lacks", () => {
  const refused = Either.getOrThrow(Either.flip(decodeTaskAction({ metadata: { name: "x" }, spec: { project: 7 } })))
  expect(refused.message).toBe('TaskAction "x" has no text in spec.project, spec.domain, spec.runName, spec.actionName')
})

const pathsIn = (value: unknown): Array<Array<string>> =>
  Predicate.isObject(value)
    ? Object.entries(value).flatMap(([key, inner]) => [[key], ...pathsIn(inner).map((path) => [key, ...path])])
    : []

const replaced = (value: unknown, [key, ...rest]: ReadonlyArray<string>, by: unknown): unknown => {
  if (key === undefined) return by
  if (!Predicate.isObject(value)) return value
  return Object.assign(Array.isArray(value) ? [] : {}, value, { [key]: replaced(value[key], rest, by) })
}

const hostile = FastCheck.oneof(
  FastCheck.jsonValue(),
  FastCheck.base64String(),
  FastCheck.constantFrom("", "\0", "\ud800", "é".repeat(600), "9999-12-31T00:00:00Z", "0001-01-01T00:00:00Z"),
  FastCheck.constantFrom(-1, 0.5, 2 ** 31, 1e308)
)
const damaged = FastCheck.constantFrom(
  replaced(
    taskAction({ phase: "FAILED", group: "g", cacheStatus: 1, labels: { team: "ml" } }),
    ["metadata", "uid"],
    "u"
  ),
  replaced(taskAction({ phase: "RUNNING", parent: "p" }), ["metadata", "deletionTimestamp"], "2026-01-02T00:00:00Z"),
  conditionAction({ signal: "yes", signalledBy: "ops" })
).chain((object) =>
  FastCheck.array(FastCheck.tuple(FastCheck.constantFrom(...pathsIn(object)), hostile), { maxLength: 8 }).map(
    (edits) => ({
      object: edits.reduce((edited, [path, value]) => replaced(edited, path, value), object),
      isIdentifiable: edits.every(([path]) => !/^metadata(,name|,labels.*)?$/.test(path.join()))
    })
  )
)

it.prop(
  "whatever its fields hold, an object that names its action gives a valid record and row",
  [damaged],
  ([{ isIdentifiable, object }]) => {
    const decoded = decodeTaskAction(object)
    if (!isIdentifiable && Either.isLeft(decoded)) return
    const action = Either.getOrThrow(decoded)
    const record = recordOf(asDeleted(action, 0))
    expect(recordProblem({ ...record, origin: { source: "s", name: action.name, uid: action.uid } })).toBeUndefined()
    const texts = Object.values({ ...rowDefinitions([record])[0], ...recordChange(record, 0) }).filter(
      Predicate.isString
    )
    expect(texts.filter((text) => text.includes("\0") || !text.isWellFormed())).toEqual([])
  },
  { fastCheck: { seed: 1, numRuns: 5_000 } }
)

it.prop(
  "JSON that is no TaskAction is refused",
  [FastCheck.jsonValue()],
  ([value]) => void expect(Either.isLeft(decodeTaskAction(value))).toBe(true),
  { fastCheck: { seed: 1, numRuns: 500 } }
)

it("a template of any depth gives a record that a run service can decode", () => {
  const readable = Array.from({ length: 60 }, (_, depth) => {
    const custom = Array.from({ length: depth }).reduce((inner) => ({ inner }), {})
    const bytes = toBinary(TaskTemplateSchema, create(TaskTemplateSchema, { custom }))
    const object = taskAction()
    const action = decode({ ...object, spec: { ...object.spec, taskTemplate: Buffer.from(bytes).toString("base64") } })
    const request = toBinary(RecordActionRequestSchema, recordRequest(recordOf(action)))
    expect(fromBinary(RecordActionRequestSchema, request).spec.case).toBe("task")
    return hasReadableSpec(action)
  })
  expect([readable[40], readable[59]]).toEqual([true, false])
})
