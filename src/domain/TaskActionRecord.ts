import { create, type DescMessage, type MessageShape } from "@bufbuild/protobuf"
import { Predicate, Record } from "effect"
import { LRUCache } from "lru-cache"
import { decodeEncoded } from "./EncodedMessage.js"
import { TaskTemplateSchema } from "./idl/flyteidl2/core/tasks_pb.js"
import { ConditionActionSchema, TaskActionSchema } from "./idl/flyteidl2/workflow/run_definition_pb.js"
import type { ActionRecord, ActionSpec } from "./Report.js"
import type { TaskAction } from "./TaskAction.js"

/** Decodes base64 of a message, or gives nothing. A fan-out repeats one template, so the last few are kept. */
const decoder = <Desc extends DescMessage>(desc: Desc) => {
  const recent = new LRUCache<string, { readonly message: MessageShape<Desc> | undefined }>({
    max: 500,
    maxSize: 4_000_000,
    sizeCalculation: (_, text) => text.length,
    memoMethod: (text) => ({ message: decodeEncoded(desc, text) })
  })
  return (text: string | undefined) => (text === undefined ? undefined : recent.memo(text).message)
}

const decodeTemplate = decoder(TaskTemplateSchema)
const decodeCondition = decoder(ConditionActionSchema)

/** Whether the TaskAction's template or condition can be decoded. If not, its record has the rest. */
export const hasReadableSpec = ({ definition }: TaskAction): boolean =>
  (definition.isCondition ? decodeCondition : decodeTemplate)(definition.encodedSpec) !== undefined

const specOf = ({ definition, id }: TaskAction): ActionSpec => {
  if (definition.isCondition) {
    const value = decodeCondition(definition.encodedSpec) ?? create(ConditionActionSchema, { name: id.name })
    return { case: "condition", value }
  }
  const template = decodeTemplate(definition.encodedSpec)
  const value = create(TaskActionSchema, {
    id: { project: id.project, domain: id.domain, name: template?.id?.name, version: template?.id?.version },
    spec: { taskTemplate: template ?? { type: definition.taskType }, shortName: definition.shortName }
  })
  return { case: "task", value }
}

/** Flyte copies a run's labels to its root TaskAction, beside the labels that it and the recorder set. */
const runLabels = (labels: TaskAction["labels"]): Record<string, string> =>
  Record.filter(
    labels,
    (value, key): value is string => Predicate.isString(value) && !/^(flyte\.org|flyte-recorder)\//.test(key)
  )

/** The record of a TaskAction, with its status. */
export const recordOf = (action: TaskAction): ActionRecord => {
  const { group, inputUri, parent } = action.definition
  const labels = parent === undefined ? runLabels(action.labels) : undefined
  return { id: action.id, parent, group, inputUri, labels, spec: specOf(action), status: action.status }
}
