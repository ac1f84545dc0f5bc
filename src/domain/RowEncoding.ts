import { create, type DescField, toBinary } from "@bufbuild/protobuf"
import { BinaryWriter, WireType } from "@bufbuild/protobuf/wire"
import { actionKinds } from "./Action.js"
import type { ActionId } from "./ActionId.js"
import { errorInfoOf } from "./Failure.js"
import { actionIdentifier, userIdentity } from "./Identifiers.js"
import { EnrichedIdentitySchema } from "./idl/flyteidl2/common/identity_pb.js"
import { RunSpecSchema } from "./idl/flyteidl2/task/run_pb.js"
import { TaskSpecSchema, TraceSpecSchema } from "./idl/flyteidl2/task/task_definition_pb.js"
import {
  type ActionEvent,
  ActionEventSchema,
  ActionSpecSchema,
  ErrorInfo_KindSchema,
  TaskActionSchema,
  type TraceAction
} from "./idl/flyteidl2/workflow/run_definition_pb.js"
import { RunInfoSchema } from "./idl/flyteidl2/workflow/run_info_pb.js"
import { keptBytes } from "./KeptBytes.js"
import { Limits } from "./Limits.js"
import { isFailure, isTerminal, phaseNumber, phaseOf } from "./Phase.js"
import type { ActionRecord, ActionSpec, ActionUpdate, StatusReport } from "./Report.js"
import type { EventRow, RowChange, RowDefinition } from "./Rows.js"
import { type StoredSpec, storedSpec } from "./SpecDigest.js"
import { cutMessage, storable, validName } from "./Text.js"
import { millisOf, timestampOf } from "./Time.js"

/** Marks an event made from a report's error. No executor counts this high, so it never takes a real event's key. */
export const reportedEventVersion = Limits.integer

const column = (text: string | undefined): string | undefined => (text ? validName(text) : undefined)

/** Shared, since a new writer allocates more than these few bytes. `finish` empties it. */
const headers = new BinaryWriter()

/** An encoded message with one more field, whose value is encoded too. */
const withField = (message: Uint8Array, field: DescField, value: Uint8Array): Uint8Array =>
  Buffer.concat([message, headers.tag(field.number, WireType.LengthDelimited).uint32(value.length).finish(), value])

const specOf = (spec: ActionSpec): StoredSpec | undefined => {
  if (spec.case === "task") return spec.value.spec && storedSpec(TaskSpecSchema, spec.value.spec)
  if (spec.case === "trace") return spec.value.spec && storedSpec(TraceSpecSchema, spec.value.spec)
  return undefined
}

/** A task's spec is the largest part of a record, and is put in as the bytes that it already has. */
const encodeActionSpec = ({ group, id, inputUri, parent, spec }: ActionRecord, stored: StoredSpec | undefined) => {
  const head = create(ActionSpecSchema, {
    actionId: actionIdentifier(id),
    parentActionName: parent || undefined,
    inputUri,
    group
  })
  if (spec.case !== "task" || stored === undefined) return toBinary(ActionSpecSchema, { ...head, spec })
  const task =
    keptBytes(spec.value) ??
    withField(toBinary(TaskActionSchema, { ...spec.value, spec: undefined }), TaskActionSchema.field.spec, stored.bytes)
  return withField(toBinary(ActionSpecSchema, head), ActionSpecSchema.field.task, task)
}

/** The columns that a valid record gives a new row, filled as Flyte fills them. */
export const rowDefinition = (record: ActionRecord): RowDefinition => {
  const { labels, spec, subject } = record
  const task = spec.case === "task" ? spec.value : undefined
  const name = column(spec.case === "task" ? spec.value.id?.name : spec.value.name)
  const stored = specOf(spec)
  const info = create(RunInfoSchema, {
    taskSpecDigest: stored?.digest,
    inputsUri: record.inputUri,
    outputsUri: spec.case === "trace" ? spec.value.outputs?.outputUri : undefined,
    condition: spec.case === "condition" ? spec.value : undefined
  })
  return {
    parent: record.parent || undefined,
    group: record.group ? storable(record.group) : undefined,
    actionType: actionKinds.indexOf(spec.case),
    taskProject: column(task?.id?.project),
    taskDomain: column(task?.id?.domain),
    taskName: name,
    taskVersion: column(task?.id?.version),
    taskType: column(task?.spec?.taskTemplate?.type) ?? "",
    shortName: task && (column(task.spec?.shortName) ?? name),
    functionName: name ?? "",
    environment: column(task?.spec?.environment?.name),
    createdBySubject: subject || undefined,
    createdBy: subject ? toBinary(EnrichedIdentitySchema, userIdentity(subject)) : undefined,
    actionSpec: encodeActionSpec(record, stored),
    detailedInfo: toBinary(RunInfoSchema, info),
    runSpec:
      labels && Object.keys(labels).length > 0
        ? toBinary(RunSpecSchema, create(RunSpecSchema, { labels: { values: labels } }))
        : undefined,
    spec: stored
  }
}

/** The row of a valid event. `id` is the event's own. */
export const eventRow = (id: ActionId, event: ActionEvent): EventRow => {
  const { errorInfo } = event
  const kept = errorInfo ? { ...event, errorInfo: { ...errorInfo, message: cutMessage(errorInfo.message) } } : event
  return {
    id,
    attempt: event.attempt,
    phase: phaseOf(event.phase),
    version: event.version,
    info: toBinary(ActionEventSchema, kept),
    errorKind: errorInfo && ErrorInfo_KindSchema.value[errorInfo.kind]?.name
  }
}

/** The event, for another attempt. In protobuf a field that is appended replaces the one before it. */
export const forAttempt = (event: EventRow, attempt: number): EventRow => {
  const field = headers.tag(ActionEventSchema.field.attempt.number, WireType.Varint).uint32(attempt).finish()
  return attempt === event.attempt ? event : { ...event, attempt, info: Buffer.concat([event.info, field]) }
}

/** The event that carries a report's error, if it has one, to every reader of `action_events`. */
export const failureEvent = ({ id, status }: ActionUpdate, now: number): ActionEvent | undefined =>
  status.error && isFailure(status.phase)
    ? create(ActionEventSchema, {
        id: actionIdentifier(id),
        attempt: status.attempts || 1,
        phase: phaseNumber(status.phase),
        version: reportedEventVersion,
        updatedTime: timestampOf(status.endedAt ?? now),
        reportedTime: timestampOf(now),
        errorInfo: errorInfoOf(status.error)
      })
    : undefined

/** The change that a valid update asks for. */
export const rowChange = (update: ActionUpdate, now: number): RowChange => {
  const { abortReason, output, phase, principal } = update.status
  const failure = failureEvent(update, now)
  return {
    id: update.id,
    phase,
    attempts: update.status.attempts ?? 0,
    cacheStatus: update.status.cacheStatus ?? 0,
    startedAt: update.status.startedAt,
    endedAt: isTerminal(phase) ? (update.status.endedAt ?? now) : undefined,
    abortReason: phase === "ABORTED" && abortReason ? storable(cutMessage(abortReason)) : undefined,
    signal: output || principal ? toBinary(RunInfoSchema, create(RunInfoSchema, { output, principal })) : undefined,
    failure: failure && eventRow(update.id, failure),
    origin: isTerminal(phase) ? undefined : update.origin
  }
}

/** A trace is recorded once, when it is over. One that names no terminal phase succeeded, as it does in Flyte. */
const traceStatus = (trace: TraceAction): StatusReport => ({
  phase: isTerminal(phaseOf(trace.phase)) ? phaseOf(trace.phase) : "SUCCEEDED",
  startedAt: millisOf(trace.startTime),
  endedAt: millisOf(trace.endTime)
})

/** The change that comes with a valid record. */
export const recordChange = ({ id, origin, spec, status }: ActionRecord, now: number): RowChange =>
  rowChange(
    { id, origin, status: status ?? (spec.case === "trace" ? traceStatus(spec.value) : { phase: "UNSPECIFIED" }) },
    now
  )
