import { create, type MessageInitShape } from "@bufbuild/protobuf"
import { Either } from "effect"
import { invalidArgument, type RequestRefused } from "../../domain/Errors.js"
import { errorInfoOf, failureFrom } from "../../domain/Failure.js"
import { actionIdentifier, actionIdOf } from "../../domain/Identifiers.js"
import type { ActionState, ActionStateSchema } from "../../domain/idl/flyterecorder/v1/recorder_pb.js"
import {
  type RecordActionRequest,
  RecordActionRequestSchema,
  type UpdateActionStatusRequest,
  UpdateActionStatusRequestSchema
} from "../../domain/idl/flyteidl2/workflow/internal_run_service_pb.js"
import { phaseNumber, phaseOf } from "../../domain/Phase.js"
import {
  type ActionRecord,
  type ActionUpdate,
  type Origin,
  type StatusReport,
  type StoredState
} from "../../domain/Report.js"
import { cutMessage } from "../../domain/Text.js"
import { millisOf, timestampOf } from "../../domain/Time.js"
import { phaseProblem } from "../../domain/Validation.js"

/** A record and an update carry their status in fields of the same names. */
type Reporting = RecordActionRequest | UpdateActionStatusRequest

const refuse = (problem: string) => Either.left(invalidArgument(problem))

const originOf = ({ origin }: Reporting): Origin | undefined =>
  origin && { source: origin.source, name: origin.name, uid: origin.uid }

const statusOf = (request: Reporting): Either.Either<StatusReport, RequestRefused> => {
  const { errorInfo, status } = request
  if (status === undefined) return refuse("status is required")
  const problem = phaseProblem("status.phase", status.phase)
  if (problem !== undefined) return refuse(problem)
  return Either.right({
    phase: phaseOf(status.phase),
    attempts: status.attempts,
    cacheStatus: status.cacheStatus,
    startedAt: millisOf(status.startTime),
    endedAt: millisOf(status.endTime),
    error: errorInfo && failureFrom(errorInfo),
    abortReason: request.abortReason,
    output: request.output,
    principal: request.principal
  })
}

const statusFields = (status: StatusReport) => ({
  status: {
    phase: phaseNumber(status.phase),
    attempts: status.attempts,
    cacheStatus: status.cacheStatus,
    startTime: timestampOf(status.startedAt),
    endTime: timestampOf(status.endedAt)
  },
  errorInfo: status.error && errorInfoOf(status.error),
  abortReason: status.abortReason && cutMessage(status.abortReason),
  output: status.output,
  principal: status.principal
})

/** The record that a request asks for. A status whose phase is 0 is no status. */
export const recordOf = (request: RecordActionRequest | undefined): Either.Either<ActionRecord, RequestRefused> => {
  if (request === undefined) return refuse("request is required")
  const { spec } = request
  if (spec.case === undefined) return refuse("one of task, trace and condition is required")
  const reported: Either.Either<StatusReport | undefined, RequestRefused> = request.status?.phase
    ? statusOf(request)
    : Either.right(undefined)
  return Either.map(reported, (status) => ({
    id: actionIdOf(request.actionId),
    parent: request.parent || undefined,
    group: request.group || undefined,
    subject: request.subject || undefined,
    inputUri: request.inputUri || undefined,
    labels: request.labels,
    spec,
    status,
    origin: originOf(request)
  }))
}

/** The request for a valid record. */
export const recordRequest = (record: ActionRecord): RecordActionRequest =>
  create(RecordActionRequestSchema, {
    actionId: actionIdentifier(record.id),
    parent: record.parent,
    group: record.group,
    subject: record.subject,
    inputUri: record.inputUri,
    labels: record.labels,
    spec: record.spec,
    origin: record.origin,
    ...(record.status && statusFields(record.status))
  })

/** The update that a request asks for. */
export const updateOf = (
  request: UpdateActionStatusRequest | undefined
): Either.Either<ActionUpdate, RequestRefused> =>
  request === undefined
    ? refuse("request is required")
    : Either.map(statusOf(request), (status) => ({
        id: actionIdOf(request.actionId),
        status,
        origin: originOf(request)
      }))

/** The request for a valid update. */
export const updateRequest = ({ id, origin, status }: ActionUpdate): UpdateActionStatusRequest =>
  create(UpdateActionStatusRequestSchema, { actionId: actionIdentifier(id), origin, ...statusFields(status) })

/** The message for a row's state, or for its absence. */
export const stateMessage = (state: StoredState | undefined): MessageInitShape<typeof ActionStateSchema> =>
  state ? { ...state, found: true, phase: phaseNumber(state.phase) } : {}

/** The row's state in a message; nothing if there is no row. */
export const stateOf = ({ attempts, explained, found, phase, presumed }: ActionState): StoredState | undefined =>
  found ? { phase: phaseOf(phase), attempts, presumed, explained } : undefined
