import { create, toBinary } from "@bufbuild/protobuf"
import { Array as Arr } from "effect"
import { actionKinds } from "./Action.js"
import { encodeAll } from "./EncodeAll.js"
import type { EncodedEvent } from "./EncodedEvents.js"
import { errorInfoOf } from "./Failure.js"
import { actionIdentifier, actionIdOf, userIdentity } from "./Identifiers.js"
import { EnrichedIdentitySchema } from "./idl/flyteidl2/common/identity_pb.js"
import { RunSpecSchema } from "./idl/flyteidl2/task/run_pb.js"
import { TraceSpecSchema } from "./idl/flyteidl2/task/task_definition_pb.js"
import {
  type ActionEvent,
  ActionEventSchema,
  ActionSpecSchema,
  ErrorInfo_KindSchema,
  type TraceAction
} from "./idl/flyteidl2/workflow/run_definition_pb.js"
import { RunInfoSchema } from "./idl/flyteidl2/workflow/run_info_pb.js"
import { Limits } from "./Limits.js"
import { isFailure, isTerminal, phaseNumber, phaseOf } from "./Phase.js"
import type { ActionRecord, ActionUpdate, StatusReport } from "./Report.js"
import type { EventRow, RowChange, RowDefinition } from "./Rows.js"
import { encodeTask } from "./SharedTasks.js"
import { type StoredSpec, storedSpec } from "./SpecDigest.js"
import { cutMessage, storable, validName } from "./Text.js"
import { millisOf, timestampOf } from "./Time.js"
import { withField, withNumber } from "./WireFields.js"

/** Marks an event made from a report's error. No executor counts this high, so it never takes a real event's key. */
export const reportedEventVersion = Limits.integer

const column = (text: string | undefined): string | undefined => (text ? validName(text) : undefined)

/** A record's spec, as far as it is encoded already. */
interface Encoded {
  readonly record: ActionRecord
  readonly task: Uint8Array | undefined
  readonly stored: StoredSpec | undefined
}

const encodeSpec = (record: ActionRecord): Encoded => {
  const { spec } = record
  const task = spec.case === "task" ? encodeTask(spec.value) : undefined
  const trace = spec.case === "trace" ? spec.value.spec : undefined
  return { record, task: task?.bytes, stored: trace ? storedSpec(TraceSpecSchema, trace) : task?.spec }
}

/** A task is left out here. It is the largest part of a record, and is put in as the bytes that it already has. */
const actionSpecOf = ({ record: { group, id, inputUri, parent, spec }, task }: Encoded) =>
  create(ActionSpecSchema, {
    actionId: actionIdentifier(id),
    parentActionName: parent || undefined,
    inputUri,
    group,
    spec: task ? undefined : spec
  })

const runInfoOf = ({ record: { inputUri, spec }, stored }: Encoded) =>
  create(RunInfoSchema, {
    taskSpecDigest: stored?.digest,
    inputsUri: inputUri,
    outputsUri: spec.case === "trace" ? spec.value.outputs?.outputUri : undefined,
    condition: spec.case === "condition" ? spec.value : undefined
  })

const definitionOf = (encoded: Encoded, actionSpec: Uint8Array, detailedInfo: Uint8Array): RowDefinition => {
  const { record } = encoded
  const { labels, spec, subject } = record
  const task = spec.case === "task" ? spec.value : undefined
  const name = column(spec.case === "task" ? spec.value.id?.name : spec.value.name)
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
    actionSpec: encoded.task ? withField(actionSpec, ActionSpecSchema.field.task, encoded.task) : actionSpec,
    detailedInfo,
    runSpec:
      labels && Object.keys(labels).length > 0
        ? toBinary(RunSpecSchema, create(RunSpecSchema, { labels: { values: labels } }))
        : undefined,
    spec: encoded.stored
  }
}

/** The columns that valid records give their new rows, filled as Flyte fills them. */
export const rowDefinitions = (records: ReadonlyArray<ActionRecord>): Array<RowDefinition> => {
  const encoded = records.map(encodeSpec)
  const actionSpecs = encodeAll(ActionSpecSchema, encoded.map(actionSpecOf))
  const infos = encodeAll(RunInfoSchema, encoded.map(runInfoOf))
  return encoded.map((each, index) =>
    definitionOf(each, Arr.unsafeGet(actionSpecs, index), Arr.unsafeGet(infos, index))
  )
}

const withMessageCut = (event: ActionEvent): ActionEvent =>
  event.errorInfo
    ? { ...event, errorInfo: { ...event.errorInfo, message: cutMessage(event.errorInfo.message) } }
    : event

/** Events as they are stored, with a long message cut. */
export const encodeEvents = (events: ReadonlyArray<ActionEvent>): Array<EncodedEvent> =>
  Arr.zipWith(events, encodeAll(ActionEventSchema, events.map(withMessageCut)), (head, bytes) => ({ head, bytes }))

/** The row of a valid event. */
export const eventRow = ({ bytes, head }: EncodedEvent): EventRow => ({
  id: actionIdOf(head.id),
  attempt: head.attempt,
  phase: phaseOf(head.phase),
  version: head.version,
  info: bytes,
  errorKind: head.errorInfo && ErrorInfo_KindSchema.value[head.errorInfo.kind]?.name
})

/** The event, for another attempt. */
export const forAttempt = (event: EventRow, attempt: number): EventRow =>
  attempt === event.attempt
    ? event
    : { ...event, attempt, info: withNumber(event.info, ActionEventSchema.field.attempt, attempt) }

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
    failure: failure && encodeEvents([failure]).map(eventRow)[0],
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
