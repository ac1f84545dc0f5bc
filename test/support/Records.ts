import { create, type MessageInitShape } from "@bufbuild/protobuf"
import type { ActionId } from "../../src/domain/ActionId.js"
import { actionIdentifier } from "../../src/domain/Identifiers.js"
import { ActionEventSchema, TaskActionSchema } from "../../src/domain/idl/flyteidl2/workflow/run_definition_pb.js"
import { type Phase, phaseNumber } from "../../src/domain/Phase.js"
import type { ActionRecord } from "../../src/domain/Report.js"
import { timestampOf } from "../../src/domain/Time.js"

/** The start of 2026. */
export const epoch = Date.UTC(2026, 0)

/** An id in the project that the TaskAction builders use. */
export const actionId = (name = "a0", run = "run1"): ActionId => ({
  project: "flytesnacks",
  domain: "development",
  run,
  name
})

let runs = 0

/** The root of a run that no other test in this file uses, for suites that share a database. */
export const freshRoot = (): ActionId => actionId("a0", `fresh${++runs}`)

/** The record of a task. Any action but `a0` is a child of `a0`. */
export const taskRecord = (id: ActionId, rest: Partial<ActionRecord> = {}, taskName = "example.main"): ActionRecord => {
  const taskId = { project: id.project, domain: id.domain, name: taskName, version: "v1" }
  const value = create(TaskActionSchema, {
    id: taskId,
    spec: { shortName: taskName.split(".").at(-1), taskTemplate: { id: taskId, type: "python" } }
  })
  return {
    id,
    parent: id.name === "a0" ? undefined : "a0",
    inputUri: "s3://data/inputs.pb",
    spec: { case: "task", value },
    ...rest
  }
}

/** An executor's event for the first attempt, unless `rest` says otherwise. */
export const actionEvent = (id: ActionId, phase: Phase, rest: MessageInitShape<typeof ActionEventSchema> = {}) =>
  create(ActionEventSchema, {
    id: actionIdentifier(id),
    attempt: 1,
    phase: phaseNumber(phase),
    updatedTime: timestampOf(epoch + phaseNumber(phase) * 1000),
    ...rest
  } as MessageInitShape<typeof ActionEventSchema>)
