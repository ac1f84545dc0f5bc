import { create } from "@bufbuild/protobuf"
import { Struct } from "effect"
import { type Action, type ActionDetails, actionKinds } from "../../domain/Action.js"
import type { TreeEntry } from "../../domain/ActionTree.js"
import { errorInfoOf, failureFrom } from "../../domain/Failure.js"
import { actionIdentifier, actionIdOf } from "../../domain/Identifiers.js"
import { TriggerIdentifierSchema } from "../../domain/idl/flyteidl2/common/identifier_pb.js"
import * as Flyte from "../../domain/idl/flyteidl2/workflow/run_definition_pb.js"
import { phaseNumber, phaseOf } from "../../domain/Phase.js"
import { millisOf, timestampOf } from "../../domain/Time.js"

// What a list or a tree repeats for each action is built as a literal, which is several times faster than `create`.

const sourceNumbers = new Map<string | undefined, number>(
  Flyte.RunSourceSchema.values.map(({ name, number }) => [name, number])
)

const specMetadata = (action: Action): Flyte.ActionMetadata["spec"] => {
  const { conditionType: type, functionName: name, shortName = "", task, taskType } = action
  switch (action.kind) {
    case "task": {
      const id = task && { $typeName: "flyteidl2.task.TaskIdentifier" as const, org: "", ...task }
      return { case: "task", value: { $typeName: "flyteidl2.workflow.TaskActionMetadata", id, taskType, shortName } }
    }
    case "trace":
      return { case: "trace", value: { $typeName: "flyteidl2.workflow.TraceActionMetadata", name } }
    case "condition":
      return { case: "condition", value: { $typeName: "flyteidl2.workflow.ConditionActionMetadata", name, type } }
    case "unspecified":
      return { case: undefined }
  }
}

/** Flyte's message for an action. It has no place for labels. */
export const actionMessage = (action: Action): Flyte.Action => {
  const { durationMs, id, source, trigger } = action
  return {
    $typeName: "flyteidl2.workflow.Action",
    id: actionIdentifier(id),
    metadata: {
      $typeName: "flyteidl2.workflow.ActionMetadata",
      parent: action.parent ?? "",
      group: action.group ?? "",
      executedBy: action.executedBy,
      spec: specMetadata(action),
      actionType: actionKinds.indexOf(action.kind),
      environmentName: action.environment ?? "",
      funtionName: action.functionName,
      source: sourceNumbers.get(source) ?? 0,
      triggerName: trigger?.name ?? "",
      triggerId:
        trigger &&
        create(TriggerIdentifierSchema, {
          name: { project: id.project, domain: id.domain, name: trigger.name, taskName: trigger.taskName },
          revision: BigInt(Math.max(trigger.revision, 0))
        })
    },
    status: {
      $typeName: "flyteidl2.workflow.ActionStatus",
      phase: phaseNumber(action.phase),
      attempts: action.attempts,
      cacheStatus: action.cacheStatus,
      startTime: timestampOf(action.startedAt),
      endTime: timestampOf(action.endedAt),
      durationMs: durationMs === undefined ? undefined : BigInt(Math.round(durationMs))
    }
  }
}

/** The action in one of Flyte's messages. */
export const actionOf = ({ id, metadata, status }: Pick<Flyte.Action, "id" | "metadata" | "status">): Action => {
  const spec = metadata?.spec
  const task = spec?.case === "task" ? spec.value : undefined
  return {
    id: actionIdOf(id),
    parent: metadata?.parent || undefined,
    group: metadata?.group || undefined,
    kind: spec?.case ?? actionKinds[metadata?.actionType ?? 0] ?? "unspecified",
    phase: phaseOf(status?.phase ?? 0),
    attempts: status?.attempts ?? 0,
    cacheStatus: status?.cacheStatus ?? 0,
    startedAt: millisOf(status?.startTime) ?? 0,
    endedAt: status?.endTime && (millisOf(status.endTime) ?? 0),
    durationMs: status?.durationMs === undefined ? undefined : Number(status.durationMs),
    functionName: metadata?.funtionName ?? "",
    task: task?.id && {
      project: task.id.project,
      domain: task.id.domain,
      name: task.id.name,
      version: task.id.version
    },
    taskType: task?.taskType ?? "",
    shortName: task?.shortName || undefined,
    environment: metadata?.environmentName || undefined,
    conditionType: spec?.case === "condition" ? spec.value.type : undefined,
    source: metadata?.source ? Flyte.RunSourceSchema.value[metadata.source]?.name : undefined,
    executedBy: metadata?.executedBy,
    trigger: metadata?.triggerName
      ? {
          name: metadata.triggerName,
          taskName: metadata.triggerId?.name?.taskName ?? "",
          revision: Number(metadata.triggerId?.revision ?? 0)
        }
      : undefined
  }
}

const someLabels = (labels: Action["labels"]) => (labels && Object.keys(labels).length > 0 ? labels : undefined)

/** Flyte's message for the run that has this root. */
export const runMessage = (root: Action): Flyte.Run => ({
  $typeName: "flyteidl2.workflow.Run",
  action: actionMessage(root),
  labels: root.labels ?? {}
})

/** The root of the run in one of Flyte's messages. */
export const runOf = (run: Flyte.Run): Action => ({ ...actionOf(run.action ?? {}), labels: someLabels(run.labels) })

/** Flyte's message for an entry of a run's tree. */
export const entryMessage = ({ action, descendants, meetsFilter }: TreeEntry): Flyte.EnrichedAction => {
  const childrenPhaseCounts: Record<number, number> = {}
  for (const phase of Struct.keys(descendants)) childrenPhaseCounts[phaseNumber(phase)] = descendants[phase] ?? 0
  return {
    $typeName: "flyteidl2.workflow.EnrichedAction",
    action: actionMessage(action),
    meetsFilter,
    childrenPhaseCounts
  }
}

const resultOf = ({ abortReason, error, output, phase, principal }: ActionDetails): Flyte.ActionDetails["result"] => {
  if (error) return { case: "errorInfo", value: errorInfoOf(error) }
  if (phase === "ABORTED") return { case: "abortInfo", value: create(Flyte.AbortInfoSchema, { reason: abortReason }) }
  return output || principal
    ? { case: "signalInfo", value: create(Flyte.SignalInfoSchema, { output, signalledBy: principal }) }
    : { case: undefined }
}

/** Flyte's message for an action's details. It has no place for the run's spec and labels. */
export const detailsMessage = (details: ActionDetails): Flyte.ActionDetails => ({
  ...actionMessage(details),
  $typeName: "flyteidl2.workflow.ActionDetails",
  result: resultOf(details),
  spec: details.spec ?? { case: undefined },
  attempts: [...details.history]
})

/** The details in one of Flyte's messages. */
export const detailsOf = (message: Flyte.ActionDetails): ActionDetails => {
  const { result, spec } = message
  const signal = result.case === "signalInfo" ? result.value : undefined
  return {
    ...actionOf(message),
    spec: spec.case === undefined ? undefined : spec,
    history: message.attempts,
    error: result.case === "errorInfo" ? failureFrom(result.value) : undefined,
    abortReason: (result.case === "abortInfo" && result.value.reason) || undefined,
    output: signal?.output,
    principal: signal?.signalledBy
  }
}

/** Flyte's message for the details of the run that has this root. */
export const runDetailsMessage = (root: ActionDetails): Flyte.RunDetails => ({
  $typeName: "flyteidl2.workflow.RunDetails",
  runSpec: root.runSpec,
  action: detailsMessage(root)
})

/** The details of the root in one of Flyte's messages, if it has any. */
export const runDetailsOf = (run: Flyte.RunDetails | undefined): ActionDetails | undefined =>
  run?.action && { ...detailsOf(run.action), runSpec: run.runSpec, labels: someLabels(run.runSpec?.labels?.values) }
