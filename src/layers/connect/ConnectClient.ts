import { Code, ConnectError, createClient } from "@connectrpc/connect"
import { Effect, Layer, Schedule, type Scope, Stream } from "effect"
import type { ActionDetails } from "../../domain/Action.js"
import { type ActionId, rootName } from "../../domain/ActionId.js"
import { type ActionError, type RecordError, RecordRejected, statusCodeOf, Unavailable } from "../../domain/Errors.js"
import { actionIdentifier, actionIdOf, runIdentifier } from "../../domain/Identifiers.js"
import { InternalRunService } from "../../domain/idl/flyteidl2/workflow/internal_run_service_pb.js"
import type { ActionDetails as DetailsMessage } from "../../domain/idl/flyteidl2/workflow/run_definition_pb.js"
import { RunService as FlyteRunService } from "../../domain/idl/flyteidl2/workflow/run_service_pb.js"
import { RecorderService } from "../../domain/idl/flyterecorder/v1/recorder_pb.js"
import { isTerminal } from "../../domain/Phase.js"
import type { ActionRecord, ActionUpdate } from "../../domain/Report.js"
import { type Problem, recordProblem, updateProblem } from "../../domain/Validation.js"
import { RunService } from "../../services/RunService.js"
import * as Channel from "./Channel.js"
import { acknowledged, actionError, queryError, recordError } from "./ClientErrors.js"
import { listActionsRequest, listRunsRequest, pageOf } from "./ListMessages.js"
import { detailsOf, runDetailsOf } from "./ReadMessages.js"
import * as StockServer from "./StockServer.js"
import { recordRequest, stateOf, updateRequest } from "./WriteMessages.js"

export type { Options } from "./Channel.js"

type Runs = RunService["Type"]

const flyte = FlyteRunService.method
const internal = InternalRunService.method
const recorder = RecorderService.method

/** Flyte ends a watch when the last attempt's events end, which can be before the row does. */
const reopenWatch = Schedule.spaced("500 millis")

/** Checked before sending too: the wire cannot carry every invalid value, and Flyte's server checks none. */
const valid = (problem: Problem): Effect.Effect<void, ConnectError> =>
  problem === undefined ? Effect.void : Effect.fail(new ConnectError(problem, Code.InvalidArgument))

const present = (found: ActionDetails | undefined): Effect.Effect<ActionDetails, ConnectError> =>
  found ? Effect.succeed(found) : Effect.fail(new ConnectError("the reply has no details", Code.Internal))

const details = (reply: { readonly details?: DetailsMessage | undefined }) =>
  present(reply.details && detailsOf(reply.details))

const asRecordError = (error: ActionError): RecordError =>
  error instanceof Unavailable ? error : new RecordRejected({ code: statusCodeOf(error), message: error.message })

const makeReads = (channel: Channel.Channel): Pick<Runs, "get" | "getRun" | "list" | "watch"> => {
  return {
    get: (id) =>
      channel
        .unary(flyte.getActionDetails, { actionId: actionIdentifier(id) })
        .pipe(Effect.flatMap(details), Effect.mapError(actionError(id))),
    getRun: (id) =>
      channel.unary(flyte.getRunDetails, { runId: runIdentifier(id) }).pipe(
        Effect.flatMap((reply) => present(runDetailsOf(reply.details))),
        Effect.mapError(actionError({ ...id, name: rootName }))
      ),
    list: (query) =>
      Effect.mapError(
        query.of === "runs"
          ? Effect.map(channel.unary(flyte.listRuns, listRunsRequest(query)), pageOf)
          : Effect.map(channel.unary(flyte.listActions, listActionsRequest(query)), pageOf),
        queryError
      ),
    watch: (id) =>
      channel
        .stream((transport, options) =>
          createClient(FlyteRunService, transport).watchActionDetails({ actionId: actionIdentifier(id) }, options)
        )
        .pipe(
          Stream.mapEffect(details),
          Stream.mapError(actionError(id)),
          Stream.repeat(reopenWatch),
          Stream.takeUntil(({ phase }) => isTerminal(phase))
        )
  }
}

/** A run service over the wire: a recorder, or Flyte's own, which it tells apart by their replies. */
export const make = (options: Channel.Options): Effect.Effect<Runs, never, Scope.Scope> =>
  Effect.gen(function* () {
    const channel = yield* Channel.make(options)
    const reads = makeReads(channel)

    /** Whether the last reply to a write was a recorder's. Forgotten in an outage, after which either may answer. */
    let isRecorder: boolean | undefined

    const call: Channel.Channel["unary"] = (method, request) =>
      Effect.tapError(channel.unary(method, request), ({ code }) =>
        Effect.sync(() => {
          if (code === Code.Unavailable) isRecorder = undefined
        })
      )

    /** The reply to a method that only a recorder has; nothing from Flyte's server. */
    const ifRecorder = <A>(reply: Effect.Effect<A, ConnectError>) =>
      Effect.catchAll(reply, (error) =>
        error.code === Code.Unimplemented ? Effect.succeed(undefined) : Effect.fail(queryError(error))
      )

    const checkActions = (ids: ReadonlyArray<ActionId>) =>
      ifRecorder(call(recorder.checkActions, { actionIds: ids.map(actionIdentifier) }))

    /** Gives whether a recorder answered. */
    const sendRecord = (record: ActionRecord) =>
      valid(recordProblem(record)).pipe(
        Effect.flatMap(() => call(internal.recordAction, recordRequest(record))),
        Effect.tap(acknowledged),
        Effect.mapBoth({ onFailure: recordError, onSuccess: (reply) => (isRecorder = reply.statusApplied) })
      )

    /** Gives whether a recorder answered. */
    const sendUpdate = (update: ActionUpdate) =>
      call(internal.updateActionStatus, updateRequest(update)).pipe(
        Effect.tap(acknowledged),
        Effect.mapBoth({ onFailure: actionError(update.id), onSuccess: (reply) => (isRecorder = reply.rowVerified) })
      )

    const recordEvents: Runs["recordEvents"] = (events) =>
      call(internal.recordActionEvents, { events: [...events] }).pipe(
        Effect.flatMap(acknowledged),
        Effect.mapError(recordError)
      )

    const stock = StockServer.make({ ...reads, update: sendUpdate, recordEvents })

    return {
      ...reads,
      recordEvents,
      record: (record) =>
        Effect.flatMap(sendRecord(record), (applied) =>
          applied || record.status === undefined
            ? Effect.void
            : Effect.mapError(stock.update({ ...record, status: record.status }), asRecordError)
        ),
      update: (update) =>
        Effect.gen(function* () {
          yield* Effect.mapError(valid(updateProblem(update)), queryError)
          // A plain update can damage a row on Flyte's server, so none is sent to a server of unknown kind.
          isRecorder ??= (yield* checkActions([])) !== undefined
          const verified = isRecorder && (yield* sendUpdate(update))
          if (!verified) yield* stock.update(update)
        }),
      check: (ids) =>
        Effect.flatMap(checkActions(ids), (reply) => {
          if (reply === undefined) return stock.check(ids)
          // A short reply must not read as missing rows.
          return reply.states.length === ids.length
            ? Effect.succeed(reply.states.map(stateOf))
            : queryError(
                new ConnectError(`asked about ${ids.length} actions, got ${reply.states.length}`, Code.Internal)
              )
        }),
      listOpen: (source, after) =>
        Effect.map(
          ifRecorder(call(recorder.listOpenActions, { source, after: after && actionIdentifier(after) })),
          (reply) => reply?.actions.map(({ actionId, name, uid }) => ({ id: actionIdOf(actionId), name, uid })) ?? []
        )
    }
  })

/** The run service at a URL. No connection is made before the first call. */
export const layer = (options: Channel.Options): Layer.Layer<RunService> => Layer.scoped(RunService, make(options))
