import { create } from "@bufbuild/protobuf"
import { Predicate, Record } from "effect"
import { LRUCache } from "lru-cache"
import { decodeEncoded } from "./EncodedMessage.js"
import { TaskTemplateSchema } from "./idl/flyteidl2/core/tasks_pb.js"
import { ConditionActionSchema, TaskActionSchema } from "./idl/flyteidl2/workflow/run_definition_pb.js"
import type { ActionRecord, ActionSpec } from "./Report.js"
import { share } from "./SharedTasks.js"
import type { TaskAction } from "./TaskAction.js"

/** A TaskAction's spec, and whether its template or condition could be decoded. If not, the spec has the rest. */
interface Decoded {
  readonly spec: ActionSpec
  readonly isWhole: boolean
}

const decodeCondition = ({ definition, id }: TaskAction): Decoded => {
  const condition = decodeEncoded(ConditionActionSchema, definition.encodedSpec)
  const value = condition ?? create(ConditionActionSchema, { name: id.name })
  return { spec: { case: "condition", value }, isWhole: condition !== undefined }
}

const decodeTask = ({ definition, id }: TaskAction): Decoded => {
  const template = decodeEncoded(TaskTemplateSchema, definition.encodedSpec)
  const value = create(TaskActionSchema, {
    id: { project: id.project, domain: id.domain, name: template?.id?.name, version: template?.id?.version },
    spec: { taskTemplate: template ?? { type: definition.taskType }, shortName: definition.shortName }
  })
  return { spec: { case: "task", value: share(value) }, isWhole: template !== undefined }
}

/** By template. `rest` is what else went into the spec. */
const recentTasks = new LRUCache<string, Decoded & { readonly rest: string }>({
  max: 2_500,
  maxSize: 4_000_000,
  sizeCalculation: ({ rest }, template) => template.length + rest.length
})

const decode = (action: TaskAction): Decoded => {
  const { encodedSpec = "", isCondition, shortName, taskType } = action.definition
  if (isCondition) return decodeCondition(action)
  const rest = `${action.id.project}\0${action.id.domain}\0${taskType}\0${shortName}`
  const recent = recentTasks.get(encodedSpec)
  if (recent?.rest === rest) return recent
  const decoded = { ...decodeTask(action), rest }
  recentTasks.set(encodedSpec, decoded)
  return decoded
}

/** Whether the TaskAction's template or condition can be decoded. If not, its record has the rest. */
export const hasReadableSpec = (action: TaskAction): boolean => decode(action).isWhole

/** Flyte copies a run's labels to its root TaskAction, beside the labels that it and the recorder set. */
const runLabels = (labels: TaskAction["labels"]): Record<string, string> =>
  Record.filter(
    labels,
    (value, key): value is string => Predicate.isString(value) && !/^(flyte\.org|flyte-recorder)\//.test(key)
  )

/** The record of a TaskAction, with its status. Records share their specs, which must not be changed. */
export const recordOf = (action: TaskAction): ActionRecord => {
  const { group, inputUri, parent } = action.definition
  const labels = parent === undefined ? runLabels(action.labels) : undefined
  return { id: action.id, parent, group, inputUri, labels, spec: decode(action).spec, status: action.status }
}
