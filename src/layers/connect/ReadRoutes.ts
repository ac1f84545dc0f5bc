import { type Timestamp, TimestampSchema } from "@bufbuild/protobuf/wkt"
import { type DescMethodUnary, toJson } from "@bufbuild/protobuf"
import { Code } from "@connectrpc/connect"
import { Effect, Either, Stream } from "effect"
import type { ActionDetails } from "../../domain/Action.js"
import { invalidArgument, RequestRefused } from "../../domain/Errors.js"
import { actionIdOf, runIdOf } from "../../domain/Identifiers.js"
import { Sort_Direction } from "../../domain/idl/flyteidl2/common/list_pb.js"
import {
  RunService as FlyteRunService,
  type WatchGroupsRequest
} from "../../domain/idl/flyteidl2/workflow/run_service_pb.js"
import type { Filter, FilterFunction } from "../../domain/ListQuery.js"
import type { RunQueries } from "../../services/RunQueries.js"
import type { RunService } from "../../services/RunService.js"
import { actionsQueryOf, filtersOf, runsQueryOf, scopeFilters } from "./ListMessages.js"
import { type Procedure, serverStream, unary } from "./Procedure.js"
import { actionMessage, detailsMessage, entryMessage, runDetailsMessage, runMessage } from "./ReadMessages.js"

const servedByFlyte = (method: DescMethodUnary, what = method.name) => {
  const message = `flyte-recorder only records and reads runs; Flyte serves ${what}`
  return unary(method, () => new RequestRefused({ code: Code.Unimplemented, message }))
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

/** Flyte's `RunService`. */
export const readRoutes = (runs: RunService["Type"], queries: RunQueries["Type"]): ReadonlyArray<Procedure> => {
  const rpc = FlyteRunService.method
  return [
    unary(rpc.getRunDetails, ({ runId }) => Effect.map(runs.getRun(runIdOf(runId)), runReply(runId?.org))),
    unary(rpc.getActionDetails, ({ actionId }) =>
      Effect.map(runs.get(actionIdOf(actionId)), actionReply(actionId?.run?.org))
    ),
    unary(rpc.getActionDataURIs, ({ actionId }) =>
      Effect.map(queries.dataUris(actionIdOf(actionId)), (uris) => ({
        inputsUri: uris.inputs,
        outputsUri: uris.outputs
      }))
    ),
    unary(rpc.getActionLogContext, ({ actionId, attempt }) => queries.logContext(actionIdOf(actionId), attempt)),
    unary(rpc.listRuns, (request) =>
      Effect.flatMap(runsQueryOf(request), runs.list).pipe(
        Effect.map(({ actions, token }) => ({ runs: actions.map(runMessage), token }))
      )
    ),
    unary(rpc.listActions, (request) =>
      Effect.flatMap(actionsQueryOf(request), runs.list).pipe(
        Effect.map(({ actions, token }) => ({ actions: actions.map(actionMessage), token }))
      )
    ),
    serverStream(rpc.watchRunDetails, ({ runId }) =>
      Stream.map(queries.watchRun(runIdOf(runId)), runReply(runId?.org))
    ),
    serverStream(rpc.watchActionDetails, ({ actionId }) =>
      Stream.map(runs.watch(actionIdOf(actionId)), actionReply(actionId?.run?.org))
    ),
    serverStream(rpc.watchRuns, ({ target }) =>
      Stream.map(queries.watchRuns(scopeFilters(target)), (roots) => ({ runs: roots.map(runMessage) }))
    ),
    serverStream(rpc.watchActions, ({ filter, runId }) =>
      Stream.flatMap(filtersOf(filter), (filters) => queries.watchActions(runIdOf(runId), filters)).pipe(
        Stream.map((entries) => ({ enrichedActions: entries.map(entryMessage) }))
      )
    ),
    serverStream(rpc.watchClusterEvents, ({ attempt, id }) =>
      Stream.map(queries.watchClusterEvents(actionIdOf(id), attempt), (events) => ({ clusterEvents: [...events] }))
    ),
    serverStream(rpc.watchGroups, (request) => {
      const isOldestFirst = request.knownSortFields.some(({ sortBy }) => sortBy.value === Sort_Direction.ASCENDING)
      const replies = Stream.map(Stream.flatMap(groupFilters(request), queries.watchGroups), (groups) => ({
        taskGroups: isOldestFirst ? groups.toReversed() : [...groups],
        sentinel: true
      }))
      return request.endDate ? Stream.take(replies, 1) : replies
    }),
    ...[rpc.createRun, rpc.abortRun, rpc.abortAction, rpc.signalEvent].map((method) => servedByFlyte(method)),
    servedByFlyte(rpc.getActionData, "inputs and outputs, through its DataProxyService")
  ]
}
