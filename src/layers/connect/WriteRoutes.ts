import { create, type DescMessage, type DescMethodUnary, fromBinary, type MessageInitShape } from "@bufbuild/protobuf"
import { Array as Arr, Cause, Effect, Either, Exit } from "effect"
import { type EncodedEvent, encodedEvents } from "../../domain/EncodedEvents.js"
import { type ActionError, invalidArgument, type RecordError, statusCodeOf } from "../../domain/Errors.js"
import { actionIdentifier, actionIdOf } from "../../domain/Identifiers.js"
import {
  EventsProxyService,
  type RecordRequestSchema
} from "../../domain/idl/flyteidl2/workflow/events_proxy_service_pb.js"
import {
  InternalRunService,
  type RecordActionEventsRequestSchema,
  type RecordActionRequest,
  type UpdateActionStatusRequest
} from "../../domain/idl/flyteidl2/workflow/internal_run_service_pb.js"
import { RecorderService } from "../../domain/idl/flyterecorder/v1/recorder_pb.js"
import { type ActionEvent, ActionEventSchema } from "../../domain/idl/flyteidl2/workflow/run_definition_pb.js"
import { type Status, StatusSchema } from "../../domain/idl/google/rpc/status_pb.js"
import { forValid, oneByOne } from "../../services/Batching.js"
import { type RunService, takesSharedRecords } from "../../services/RunService.js"
import { pipelined } from "./Pipeline.js"
import { type Procedure, unary } from "./Procedure.js"
import { recordFromBinary, streamedEventFromBinary, streamedRecordFromBinary } from "./WriteDecoding.js"
import { recordOf, stateMessage, updateOf } from "./WriteMessages.js"

const ok = create(StatusSchema)

/** Writes' outcomes as the statuses in their replies, where Flyte's clients look for them. A defect fails the call. */
const inBand = <Reply>(
  writes: Effect.Effect<ReadonlyArray<Exit.Exit<void, RecordError | ActionError>>>,
  reply: (status: Status, index: number) => Reply
): Effect.Effect<Array<Reply>> =>
  Effect.flatMap(writes, (outcomes) => {
    const replies: Array<Reply> = []
    for (const outcome of outcomes) {
      const failure = Exit.isSuccess(outcome) ? undefined : Cause.failureOrCause(outcome.cause)
      if (failure && Either.isRight(failure)) return Effect.failCause(failure.right)
      const status = failure
        ? create(StatusSchema, { code: statusCodeOf(failure.left), message: failure.left.message })
        : ok
      replies.push(reply(status, replies.length))
    }
    return Effect.succeed(replies)
  })

const only = <A>(replies: Effect.Effect<ReadonlyArray<A>>) => Effect.map(replies, (all) => Arr.unsafeGet(all, 0))

const isRejection = (outcome: Exit.Exit<void, RecordError>) =>
  Exit.isFailure(outcome) && Cause.isFailType(outcome.cause) && outcome.cause.error._tag === "RecordRejected"

const noEvent = () => invalidArgument("event is required")

type SentEvent = ActionEvent | EncodedEvent
const isEncoded = (event: SentEvent) => "head" in event
const headOf = (event: SentEvent) => (isEncoded(event) ? event.head : event)
const decoded = (event: SentEvent) => (isEncoded(event) ? fromBinary(ActionEventSchema, event.bytes) : event)

/** Flyte's InternalRunService and EventsProxyService, and the recorder's own service. */
export const writeRoutes = (runs: RunService["Type"]): ReadonlyArray<Procedure> => {
  const recordMany = runs.record.forMany ?? oneByOne(runs.record)
  const updateMany = runs.update.forMany ?? oneByOne(runs.update)
  const { forEncoded } = runs.recordEvents
  const store = (events: ReadonlyArray<SentEvent>) =>
    forEncoded && events.every(isEncoded) ? forEncoded(events) : runs.recordEvents(events.map(decoded))
  const eachCall = oneByOne(store)

  /** Events are safe to repeat, so if one call for all is rejected, a call for each finds out whose fault it was. */
  const eachEvent = (events: ReadonlyArray<SentEvent>) =>
    Effect.flatMap(Effect.exit(store(events)), (outcome) =>
      events.length > 1 && isRejection(outcome)
        ? eachCall(events.map(Arr.of))
        : Effect.succeed(events.map(() => outcome))
    )

  // The two flags tell a client that this server reads the status of a record and says when a row is missing.
  const record = (requests: ReadonlyArray<RecordActionRequest | undefined>) => {
    const ids = requests.map((request) => request?.actionId)
    const writes = forValid(recordMany, requests.map(recordOf))
    return inBand(writes, (status, index) => ({ actionId: ids[index], status, statusApplied: true }))
  }

  const update = (requests: ReadonlyArray<UpdateActionStatusRequest | undefined>) => {
    const ids = requests.map((request) => request?.actionId)
    const writes = forValid(updateMany, requests.map(updateOf))
    return inBand(writes, (status, index) => ({ actionId: ids[index], status, rowVerified: true }))
  }

  /** Both requests for events are a list of them in field 1. */
  const takingEvents = <Output extends DescMessage>(
    method: DescMethodUnary<typeof RecordActionEventsRequestSchema | typeof RecordRequestSchema, Output>,
    reply: (write: Effect.Effect<void, RecordError>) => Effect.Effect<MessageInitShape<Output>, RecordError>
  ) => {
    const answerBinary =
      forEncoded &&
      ((request: Buffer) => {
        const events = encodedEvents(request)
        return events && reply(forEncoded(events))
      })
    return unary(method, ({ events }) => reply(runs.recordEvents(events)), { answerBinary })
  }

  const shares = takesSharedRecords(runs)
  const rpc = InternalRunService.method
  return [
    unary(rpc.recordAction, (request) => only(record([request])), {
      fromBinary: shares ? recordFromBinary : undefined
    }),
    unary(rpc.updateActionStatus, (request) => only(update([request]))),
    takingEvents(rpc.recordActionEvents, (write) =>
      only(inBand(Effect.map(Effect.exit(write), Arr.of), (status) => ({ status })))
    ),
    pipelined(
      rpc.recordActionStream,
      (messages) =>
        Effect.map(
          record(messages.map(({ request }) => request)),
          Arr.map((response) => ({ response }))
        ),
      shares ? streamedRecordFromBinary : undefined
    ),
    pipelined(rpc.updateActionStatusStream, (messages) => {
      const nonces = messages.map(({ nonce }) => nonce)
      const responses = update(messages.map(({ request }) => request))
      return Effect.map(
        responses,
        Arr.map((response, index) => ({ response, nonce: nonces[index] }))
      )
    }),
    pipelined(
      rpc.recordActionEventStream,
      (messages) => {
        const heads = messages.map(({ nonce, request }) => ({
          nonce,
          actionId: request?.event && headOf(request.event).id
        }))
        const events = messages.map(({ request }) => Either.fromNullable(request?.event, noEvent))
        return inBand(forValid(eachEvent, events), (status, index) => ({
          response: { actionId: heads[index]?.actionId, status },
          nonce: heads[index]?.nonce
        }))
      },
      forEncoded && streamedEventFromBinary
    ),
    takingEvents(EventsProxyService.method.record, (write) => Effect.as(write, {})),
    unary(RecorderService.method.checkActions, ({ actionIds }) =>
      Effect.map(runs.check(actionIds.map(actionIdOf)), (states) => ({ states: states.map(stateMessage) }))
    ),
    unary(RecorderService.method.listOpenActions, ({ after, source }) =>
      Effect.map(runs.listOpen(source, after && actionIdOf(after)), (open) => ({
        actions: open.map(({ id, name, uid }) => ({ actionId: actionIdentifier(id), name, uid }))
      }))
    )
  ]
}
