import { create } from "@bufbuild/protobuf"
import { Either, Schema } from "effect"
import { invalidArgument, type RequestRefused } from "../../domain/Errors.js"
import { runIdentifier, runIdOf } from "../../domain/Identifiers.js"
import * as List from "../../domain/idl/flyteidl2/common/list_pb.js"
import * as Flyte from "../../domain/idl/flyteidl2/workflow/run_service_pb.js"
import { quoted } from "../../domain/ListFilter.js"
import { type Filter, FilterFunction, type ListQuery, type Page } from "../../domain/ListQuery.js"
import { actionOf, runOf } from "./ReadMessages.js"

/** What `ListActionsRequest` has no field for travels in `raw_filters`, which Flyte's server ignores. */
const everyRun = "flyte-recorder/every-run"
const pausedOnly = "flyte-recorder/paused-only"

type Parsed<A> = Either.Either<A, RequestRefused>

const isFunction = Schema.is(FilterFunction)

/** The filters in Flyte's messages. */
export const filtersOf = (filters: ReadonlyArray<List.Filter> = []): Parsed<ReadonlyArray<Filter>> =>
  Either.all(
    filters.map(({ field, function: number, values }) => {
      const name = List.Filter_FunctionSchema.value[number]?.name
      return isFunction(name)
        ? Either.right({ field, function: name, values })
        : Either.left(invalidArgument(`the filter on ${quoted(field)} has the unknown function ${number}`))
    })
  )

const equal = (fields: Record<string, string>): ReadonlyArray<Filter> =>
  Object.entries(fields).map(([field, value]) => ({ field, function: "EQUAL", values: [value] }))

/** The filters that select the runs in a request's scope. The tables know of no org and no cluster. */
export const scopeFilters = (
  scope: Flyte.ListRunsRequest["scopeBy"] | Flyte.WatchRunsRequest["target"]
): ReadonlyArray<Filter> => {
  switch (scope.case) {
    case "projectId":
      return equal({ project: scope.value.name, domain: scope.value.domain })
    case "triggerName": {
      const { domain, name, project, taskName } = scope.value
      return equal({ project, domain, trigger_task_name: taskName, trigger_name: name })
    }
    case "taskName":
    case "taskId": {
      const { domain, name, project } = scope.value
      const version: Record<string, string> = scope.case === "taskId" ? { task_version: scope.value.version } : {}
      return equal({ task_project: project, task_domain: domain, task_name: name, ...version })
    }
    default:
      return []
  }
}

const queryOf = (request: List.ListRequest | undefined, scope: ReadonlyArray<Filter> = []) =>
  Either.map(filtersOf(request?.filters), (filters) => {
    const sort = request?.sortByFields.length ? request.sortByFields : request?.sortBy?.key ? [request.sortBy] : []
    return {
      filters: [...scope, ...filters],
      sort: sort.map(({ direction, key }) => ({ field: key, descending: direction !== List.Sort_Direction.ASCENDING })),
      limit: request?.limit,
      token: request?.token
    }
  })

/** The query in a request for runs. */
export const runsQueryOf = ({ pausedActionsOnly, request, scopeBy }: Flyte.ListRunsRequest): Parsed<ListQuery> =>
  Either.map(queryOf(request, scopeFilters(scopeBy)), (query) => ({
    ...query,
    of: "runs",
    pausedOnly: pausedActionsOnly
  }))

/** The query in a request for actions. */
export const actionsQueryOf = ({ request, runId }: Flyte.ListActionsRequest): Parsed<ListQuery> =>
  Either.map(queryOf(request), (query) => ({
    ...query,
    of: request?.rawFilters.includes(everyRun) ? "actions" : runIdOf(runId),
    pausedOnly: request?.rawFilters.includes(pausedOnly)
  }))

const listRequest = ({ filters = [], limit, sort = [], token }: ListQuery, rawFilters: Array<string> = []) =>
  create(List.ListRequestSchema, {
    limit,
    token,
    rawFilters,
    filters: filters.map(({ field, function: name, values }) => ({
      field,
      function: List.Filter_Function[name],
      values: [...values]
    })),
    sortByFields: sort.map(({ descending, field }) => ({
      key: field,
      direction: descending ? List.Sort_Direction.DESCENDING : List.Sort_Direction.ASCENDING
    }))
  })

/** The request for a query whose `of` is "runs". */
export const listRunsRequest = (query: ListQuery): Flyte.ListRunsRequest =>
  create(Flyte.ListRunsRequestSchema, { request: listRequest(query), pausedActionsOnly: query.pausedOnly })

/** The request for any other query. */
export const listActionsRequest = (query: ListQuery): Flyte.ListActionsRequest =>
  create(Flyte.ListActionsRequestSchema, {
    request: listRequest(query, [
      ...(query.of === "actions" ? [everyRun] : []),
      ...(query.pausedOnly ? [pausedOnly] : [])
    ]),
    runId: typeof query.of === "string" ? undefined : runIdentifier(query.of)
  })

/** The page in a reply to either request. */
export const pageOf = (reply: Flyte.ListRunsResponse | Flyte.ListActionsResponse): Page => ({
  actions: "runs" in reply ? reply.runs.map(runOf) : reply.actions.map(actionOf),
  token: reply.token || undefined
})
