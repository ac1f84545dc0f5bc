import { create } from "@bufbuild/protobuf"
import { Effect } from "effect"
import { type ActionError, invalidArgument, type RecordError, statusCodeOf } from "../../domain/Errors.js"
import { actionIdentifier, actionIdOf } from "../../domain/Identifiers.js"
import { EventsProxyService } from "../../domain/idl/flyteidl2/workflow/events_proxy_service_pb.js"
import {
  InternalRunService,
  type RecordActionRequest,
  type UpdateActionStatusRequest
} from "../../domain/idl/flyteidl2/workflow/internal_run_service_pb.js"
import { RecorderService } from "../../domain/idl/flyterecorder/v1/recorder_pb.js"
import { type Status, StatusSchema } from "../../domain/idl/google/rpc/status_pb.js"
import type { RunService } from "../../services/RunService.js"
import { pipelined } from "./Pipeline.js"
import { type Procedure, unary } from "./Procedure.js"
import { recordFromBinary, streamedRecordFromBinary } from "./RecordDecoding.js"
import { recordOf, stateMessage, updateOf } from "./WriteMessages.js"

const ok = create(StatusSchema)

/** A write's outcome as the status in its reply, where Flyte's clients look for it. */
const inBand = <Reply>(
  write: Effect.Effect<void, RecordError | ActionError>,
  reply: (status: Status) => Reply
): Effect.Effect<Reply> =>
  Effect.match(write, {
    onSuccess: () => reply(ok),
    onFailure: (error) => reply(create(StatusSchema, { code: statusCodeOf(error), message: error.message }))
  })

/** Flyte's InternalRunService and EventsProxyService, and the recorder's own service. */
export const writeRoutes = (runs: RunService["Type"]): ReadonlyArray<Procedure> => {
  // A reply holds on to the id alone, so that a decoded request need not wait for its commit.
  // The two flags tell a client that this server reads the status of a record and says when a row is missing.
  const record = (request: RecordActionRequest | undefined) => {
    const actionId = request?.actionId
    return inBand(Effect.flatMap(recordOf(request), runs.record), (status) => ({
      actionId,
      status,
      statusApplied: true
    }))
  }

  const update = (request: UpdateActionStatusRequest | undefined) => {
    const actionId = request?.actionId
    return inBand(Effect.flatMap(updateOf(request), runs.update), (status) => ({ actionId, status, rowVerified: true }))
  }

  const rpc = InternalRunService.method
  return [
    unary(rpc.recordAction, record, recordFromBinary),
    unary(rpc.updateActionStatus, update),
    unary(rpc.recordActionEvents, ({ events }) => inBand(runs.recordEvents(events), (status) => ({ status }))),
    pipelined(
      rpc.recordActionStream,
      ({ request }) => Effect.map(record(request), (response) => ({ response })),
      streamedRecordFromBinary
    ),
    pipelined(rpc.updateActionStatusStream, ({ nonce, request }) =>
      Effect.map(update(request), (response) => ({ response, nonce }))
    ),
    pipelined(rpc.recordActionEventStream, ({ nonce, request }) => {
      const event = request?.event
      const actionId = event?.id
      const write = event ? runs.recordEvents([event]) : Effect.fail(invalidArgument("event is required"))
      return inBand(write, (status) => ({ response: { actionId, status }, nonce }))
    }),
    unary(EventsProxyService.method.record, ({ events }) => Effect.as(runs.recordEvents(events), {})),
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
