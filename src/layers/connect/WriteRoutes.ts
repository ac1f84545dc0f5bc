import { create } from "@bufbuild/protobuf"
import type { ConnectRouter } from "@connectrpc/connect"
import { Effect } from "effect"
import { type ActionError, invalidArgument, type RecordError, statusCodeOf } from "../../domain/Errors.js"
import { actionIdentifier, actionIdOf } from "../../domain/Identifiers.js"
import { EventsProxyService } from "../../domain/idl/flyteidl2/workflow/events_proxy_service_pb.js"
import {
  InternalRunService,
  type RecordActionEventsRequest,
  type RecordActionEventStreamRequest,
  type RecordActionRequest,
  type RecordActionStreamRequest,
  type UpdateActionStatusRequest,
  type UpdateActionStatusStreamRequest
} from "../../domain/idl/flyteidl2/workflow/internal_run_service_pb.js"
import { RecorderService } from "../../domain/idl/flyterecorder/v1/recorder_pb.js"
import { type Status, StatusSchema } from "../../domain/idl/google/rpc/status_pb.js"
import type { RunService } from "../../services/RunService.js"
import type { Bridge } from "./Bridge.js"
import { type DirectCall, directCall } from "./DirectCalls.js"
import { pipelined } from "./Pipeline.js"
import { recordOf, stateMessage, updateOf } from "./WriteMessages.js"

const ok = create(StatusSchema)

/** Puts a write's outcome in its reply, where Flyte's clients look for it. */
const inBand = <Reply>(
  write: Effect.Effect<void, RecordError | ActionError>,
  reply: (status: Status) => Reply
): Effect.Effect<Reply> =>
  Effect.match(write, {
    onSuccess: () => reply(ok),
    onFailure: (error) => reply(create(StatusSchema, { code: statusCodeOf(error), message: error.message }))
  })

const unaryWrites = (runs: RunService["Type"]) => {
  // The two flags tell a client that this server reads the status of a record and says when a row is missing.
  const record = (request: RecordActionRequest | undefined) =>
    inBand(Effect.flatMap(recordOf(request), runs.record), (status) => ({
      actionId: request?.actionId,
      status,
      statusApplied: true
    }))

  const update = (request: UpdateActionStatusRequest | undefined) =>
    inBand(Effect.flatMap(updateOf(request), runs.update), (status) => ({
      actionId: request?.actionId,
      status,
      rowVerified: true
    }))

  const recordEvents = ({ events }: RecordActionEventsRequest) =>
    inBand(runs.recordEvents(events), (status) => ({ status }))

  return { record, recordEvents, update }
}

/** The unary writes of `writeRoutes`, for `DirectCalls`. */
export const directWrites = (runs: RunService["Type"]): ReadonlyArray<DirectCall> => {
  const { record, recordEvents, update } = unaryWrites(runs)
  const { recordAction, recordActionEvents, updateActionStatus } = InternalRunService.method
  return [
    directCall(recordAction, record),
    directCall(updateActionStatus, update),
    directCall(recordActionEvents, recordEvents)
  ]
}

/** Serves Flyte's InternalRunService and EventsProxyService, and the recorder's own service. */
export const writeRoutes = (router: ConnectRouter, bridge: Bridge, runs: RunService["Type"]): void => {
  const { record, recordEvents, update } = unaryWrites(runs)

  router.service(InternalRunService, {
    recordAction: (request, context) => bridge.unary(record(request), context),
    updateActionStatus: (request, context) => bridge.unary(update(request), context),
    recordActionEvents: (request, context) => bridge.unary(recordEvents(request), context),
    recordActionStream: pipelined(bridge, ({ request }: RecordActionStreamRequest) =>
      Effect.map(record(request), (response) => ({ response }))
    ),
    updateActionStatusStream: pipelined(bridge, ({ nonce, request }: UpdateActionStatusStreamRequest) =>
      Effect.map(update(request), (response) => ({ response, nonce }))
    ),
    recordActionEventStream: pipelined(bridge, ({ nonce, request }: RecordActionEventStreamRequest) => {
      const event = request?.event
      return inBand(
        event ? runs.recordEvents([event]) : Effect.fail(invalidArgument("event is required")),
        (status) => ({
          response: { actionId: event?.id, status },
          nonce
        })
      )
    })
  })

  router.service(EventsProxyService, {
    record: ({ events }, context) => bridge.unary(Effect.as(runs.recordEvents(events), {}), context)
  })

  router.service(RecorderService, {
    checkActions: ({ actionIds }, context) =>
      bridge.unary(
        Effect.map(runs.check(actionIds.map(actionIdOf)), (states) => ({ states: states.map(stateMessage) })),
        context
      ),
    listOpenActions: ({ after, source }, context) =>
      bridge.unary(
        Effect.map(runs.listOpen(source, after && actionIdOf(after)), (open) => ({
          actions: open.map(({ id, name, uid }) => ({ actionId: actionIdentifier(id), name, uid }))
        })),
        context
      )
  })
}
