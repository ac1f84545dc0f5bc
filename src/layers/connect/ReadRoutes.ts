import { type Timestamp, TimestampSchema } from "@bufbuild/protobuf/wkt"
import { toJson } from "@bufbuild/protobuf"
import { Code, ConnectError, type ConnectRouter } from "@connectrpc/connect"
import { Effect, Either, type Scope, Stream } from "effect"
import type { ActionDetails } from "../../domain/Action.js"
import { invalidArgument } from "../../domain/Errors.js"
import { actionIdOf, runIdOf } from "../../domain/Identifiers.js"
import { Sort_Direction } from "../../domain/idl/flyteidl2/common/list_pb.js"
import {
  RunService as FlyteRunService,
  type WatchGroupsRequest
} from "../../domain/idl/flyteidl2/workflow/run_service_pb.js"
import type { Filter, FilterFunction } from "../../domain/ListQuery.js"
import { RunQueries } from "../../services/RunQueries.js"
import { RunService } from "../../services/RunService.js"
import { makeBridge } from "./Bridge.js"
import { actionsQueryOf, filtersOf, runsQueryOf, scopeFilters } from "./ListMessages.js"
import { actionMessage, detailsMessage, entryMessage, runDetailsMessage, runMessage } from "./ReadMessages.js"

const servedByFlyte = (what: string) => () => {
  throw new ConnectError(`flyte-recorder only records and reads runs; Flyte serves ${what}`, Code.Unimplemented)
}

/** The tables hold no org, so details repeat the one that the request named, as Flyte's do. */
const inOrg = <A extends { readonly id?: { readonly run?: { org: string } } }>(message: A | undefined, org = "") => {
  if (message?.id?.run) message.id.run.org = org
  return message
}

const actionReply = (org: string | undefined) => (details: ActionDetails) => ({
  details: inOrg(detailsMessage(details), org)
})

const runReply = (org: string | undefined) => (root: ActionDetails) => {
  const details = runDetailsMessage(root)
  return { details: { ...details, action: inOrg(details.action, org) } }
}

const startedFilter = (name: string, fn: FilterFunction, time: Timestamp | undefined) =>
  Either.try({
    try: (): Array<Filter> =>
      time ? [{ field: "created_at", function: fn, values: [toJson(TimestampSchema, time)] }] : [],
    catch: () => invalidArgument(`${name} is not a valid time`)
  })

const groupFilters = ({ endDate, request, scopeBy, startDate }: WatchGroupsRequest) =>
  Either.all([
    filtersOf(request?.filters),
    startedFilter("start_date", "GREATER_THAN_OR_EQUAL", startDate),
    startedFilter("end_date", "LESS_THAN_OR_EQUAL", endDate)
  ]).pipe(Either.map((filters) => [...scopeFilters(scopeBy), ...filters.flat()]))

/** Registers Flyte's `RunService`. Its streams end when the scope closes. */
export const readRoutes: Effect.Effect<(router: ConnectRouter) => void, never, RunQueries | RunService | Scope.Scope> =
  Effect.gen(function* () {
    const runs = yield* RunService
    const queries = yield* RunQueries
    const { stream, unary } = yield* makeBridge

    const watchGroups = (request: WatchGroupsRequest) => {
      const isOldestFirst = request.knownSortFields.some(({ sortBy }) => sortBy.value === Sort_Direction.ASCENDING)
      const replies = Stream.map(Stream.flatMap(groupFilters(request), queries.watchGroups), (groups) => ({
        taskGroups: isOldestFirst ? groups.toReversed() : [...groups],
        sentinel: true
      }))
      return request.endDate ? Stream.take(replies, 1) : replies
    }

    return (router) =>
      void router.service(FlyteRunService, {
        getRunDetails: ({ runId }, context) =>
          unary(Effect.map(runs.getRun(runIdOf(runId)), runReply(runId?.org)), context),
        getActionDetails: ({ actionId }, context) =>
          unary(Effect.map(runs.get(actionIdOf(actionId)), actionReply(actionId?.run?.org)), context),
        getActionDataURIs: ({ actionId }, context) =>
          queries.dataUris(actionIdOf(actionId)).pipe(
            Effect.map(({ inputs, outputs }) => ({ inputsUri: inputs, outputsUri: outputs })),
            (reply) => unary(reply, context)
          ),
        getActionLogContext: ({ actionId, attempt }, context) =>
          unary(queries.logContext(actionIdOf(actionId), attempt), context),
        listRuns: (request, context) =>
          Effect.flatMap(runsQueryOf(request), runs.list).pipe(
            Effect.map(({ actions, token }) => ({ runs: actions.map(runMessage), token })),
            (reply) => unary(reply, context)
          ),
        listActions: (request, context) =>
          Effect.flatMap(actionsQueryOf(request), runs.list).pipe(
            Effect.map(({ actions, token }) => ({ actions: actions.map(actionMessage), token })),
            (reply) => unary(reply, context)
          ),
        watchRunDetails: ({ runId }, context) =>
          stream(Stream.map(queries.watchRun(runIdOf(runId)), runReply(runId?.org)), context),
        watchActionDetails: ({ actionId }, context) =>
          stream(Stream.map(runs.watch(actionIdOf(actionId)), actionReply(actionId?.run?.org)), context),
        watchRuns: ({ target }, context) =>
          queries.watchRuns(scopeFilters(target)).pipe(
            Stream.map((roots) => ({ runs: roots.map(runMessage) })),
            (replies) => stream(replies, context)
          ),
        watchActions: ({ filter, runId }, context) =>
          Stream.flatMap(filtersOf(filter), (filters) => queries.watchActions(runIdOf(runId), filters)).pipe(
            Stream.map((entries) => ({ enrichedActions: entries.map(entryMessage) })),
            (replies) => stream(replies, context)
          ),
        watchClusterEvents: ({ attempt, id }, context) =>
          queries.watchClusterEvents(actionIdOf(id), attempt).pipe(
            Stream.map((events) => ({ clusterEvents: [...events] })),
            (replies) => stream(replies, context)
          ),
        watchGroups: (request, context) => stream(watchGroups(request), context),
        createRun: servedByFlyte("CreateRun"),
        abortRun: servedByFlyte("AbortRun"),
        abortAction: servedByFlyte("AbortAction"),
        signalEvent: servedByFlyte("SignalEvent"),
        getActionData: servedByFlyte("inputs and outputs, through its DataProxyService")
      })
  })
