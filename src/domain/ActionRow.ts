import { type DescMessage, fromBinary, type MessageShape } from "@bufbuild/protobuf"
import { Either } from "effect"
import { type Action, type ActionDetails, actionKinds } from "./Action.js"
import { attemptsOf, failureOf } from "./Attempts.js"
import { EnrichedIdentitySchema } from "./idl/flyteidl2/common/identity_pb.js"
import { RunSpecSchema } from "./idl/flyteidl2/task/run_pb.js"
import { TaskSpecSchema, TraceSpecSchema } from "./idl/flyteidl2/task/task_definition_pb.js"
import { ActionEventSchema, type ActionSpec, ActionSpecSchema } from "./idl/flyteidl2/workflow/run_definition_pb.js"
import { RunInfoSchema } from "./idl/flyteidl2/workflow/run_info_pb.js"
import { phaseOf } from "./Phase.js"

/** What lists read of a row of `actions`, by column. Times are microseconds since 1970. */
export interface ActionRow {
  readonly project: string
  readonly domain: string
  readonly run_name: string
  readonly name: string
  readonly parent_action_name: string | undefined
  readonly action_group: string | undefined
  readonly action_type: number
  readonly phase: number
  readonly attempts: number
  readonly cache_status: number
  readonly created_at: number
  readonly updated_at: number
  readonly ended_at: number | undefined
  readonly duration_ms: number | undefined
  readonly function_name: string
  readonly task_project: string | undefined
  readonly task_domain: string | undefined
  readonly task_name: string | undefined
  readonly task_version: string | undefined
  readonly task_type: string
  readonly task_short_name: string | undefined
  readonly environment_name: string | undefined
  readonly run_source: string
  readonly created_by_subject: string | undefined
  readonly trigger_name: string | undefined
  readonly trigger_task_name: string | undefined
  readonly trigger_revision: number | undefined
  readonly created_by: Uint8Array | undefined
  readonly run_spec: Uint8Array | undefined
  /** Lists need it only for a condition. */
  readonly action_spec: Uint8Array | undefined
  /** Differs after each write of the row. */
  readonly revision: string
}

/** A row with all that its details need. Its revision also differs after each new event. */
export interface DetailedRow extends ActionRow {
  readonly detailed_info: Uint8Array | undefined
  readonly abort_reason: string | undefined
  readonly events: ReadonlyArray<Uint8Array>
}

/** An action's details at one revision, and what its row refers to. */
export interface Snapshot {
  readonly details: ActionDetails
  readonly revision: string
  readonly inputsUri: string
  /** Set for a trace. A task's outputs are in its last attempt. */
  readonly outputsUri: string
  readonly specDigest: string
}

/** One damaged column must not hide its row, or the page that the row is on. */
const decode = <Desc extends DescMessage>(desc: Desc, bytes: Uint8Array | undefined): MessageShape<Desc> | undefined =>
  bytes?.length ? Either.getOrUndefined(Either.try(() => fromBinary(desc, bytes))) : undefined

/** The labels of a row's run, if it is a root and has any. */
export const labelsOf = (row: ActionRow): Action["labels"] => {
  const labels = decode(RunSpecSchema, row.run_spec)?.labels?.values
  return labels && Object.keys(labels).length > 0 ? labels : undefined
}

/** The action that a row records. */
export const actionOf = (row: ActionRow): Action => {
  const kind = actionKinds[row.action_type] ?? "unspecified"
  const spec = kind === "condition" ? decode(ActionSpecSchema, row.action_spec)?.spec : undefined
  return {
    id: { project: row.project, domain: row.domain, run: row.run_name, name: row.name },
    parent: row.parent_action_name,
    group: row.action_group,
    kind,
    phase: phaseOf(row.phase),
    attempts: Math.max(row.attempts, 1),
    cacheStatus: row.cache_status,
    startedAt: row.created_at / 1000,
    endedAt: row.ended_at === undefined ? undefined : row.ended_at / 1000,
    durationMs: row.duration_ms === undefined ? undefined : Math.max(row.duration_ms, 0),
    functionName: row.function_name,
    task:
      kind === "task" && row.task_name !== undefined
        ? {
            project: row.task_project ?? "",
            domain: row.task_domain ?? "",
            name: row.task_name,
            version: row.task_version ?? ""
          }
        : undefined,
    taskType: row.task_type,
    shortName: row.task_short_name,
    environment: row.environment_name,
    conditionType: spec?.case === "condition" ? spec.value.type : undefined,
    source: row.run_source || undefined,
    executedBy: decode(EnrichedIdentitySchema, row.created_by),
    trigger:
      row.trigger_name === undefined
        ? undefined
        : { name: row.trigger_name, taskName: row.trigger_task_name ?? "", revision: row.trigger_revision ?? 0 },
    labels: labelsOf(row)
  }
}

const specOf = (spec: ActionSpec["spec"] | undefined): ActionDetails["spec"] => {
  if (spec?.case === "task") return spec.value.spec && { case: "task", value: spec.value.spec }
  if (spec?.case === "trace") return spec.value.spec && { case: "trace", value: spec.value.spec }
  return spec?.case === "condition" ? spec : undefined
}

/** The details that a row and its events record. */
export const snapshotOf = (row: DetailedRow): Snapshot => {
  const action = actionOf(row)
  const actionSpec = decode(ActionSpecSchema, row.action_spec)
  const info = decode(RunInfoSchema, row.detailed_info)
  const events = row.events.flatMap((bytes) => decode(ActionEventSchema, bytes) ?? [])
  const history = attemptsOf({ ...action, attempts: row.attempts }, events)
  return {
    details: Object.assign(action, {
      spec: specOf(actionSpec?.spec),
      runSpec: decode(RunSpecSchema, row.run_spec) ?? actionSpec?.runSpec,
      history,
      error: failureOf(action, history),
      abortReason: action.phase === "ABORTED" ? row.abort_reason : undefined,
      output: info?.output,
      principal: info?.principal
    }),
    revision: row.revision,
    inputsUri: info?.inputsUri ?? "",
    outputsUri: info?.outputsUri ?? "",
    specDigest: info?.taskSpecDigest ?? ""
  }
}

/** The snapshot with the spec from a row of `task_specs`. */
export const withStoredSpec = (snapshot: Snapshot, bytes: Uint8Array | undefined): Snapshot => {
  const trace = snapshot.details.kind === "trace" ? decode(TraceSpecSchema, bytes) : undefined
  const task = snapshot.details.kind === "trace" ? undefined : decode(TaskSpecSchema, bytes)
  const spec: ActionDetails["spec"] = trace ? { case: "trace", value: trace } : task && { case: "task", value: task }
  return { ...snapshot, details: { ...snapshot.details, spec } }
}
