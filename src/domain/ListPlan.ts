import { Array, Either } from "effect"
import type { RunId } from "./ActionId.js"
import { actionOf, type ActionRow } from "./ActionRow.js"
import { invalidArgument, type RequestRefused } from "./Errors.js"
import { type Column, columnOf, columnTypes, type Condition, parseFilter } from "./ListFilter.js"
import type { ListQuery, Page } from "./ListQuery.js"
import { pageToken, type Position, positionOf } from "./PageToken.js"
import { storable } from "./Text.js"
import { runIdProblem } from "./Validation.js"

/** The sizes of a list. Those of a page are Flyte's. */
export const ListLimits = { defaultPage: 50, page: 200, filters: 50, sortFields: 8 } as const

/** One column of an order. An absent value counts as the largest, as in Postgres. */
export interface SortKey {
  readonly column: Column
  readonly descending: boolean
}

/** A valid list query. */
export interface ListPlan {
  readonly of: ListQuery["of"]
  /** Includes the conditions that select the run, if `of` is one. */
  readonly conditions: ReadonlyArray<Condition>
  readonly pausedOnly: boolean
  /** No two rows that meet the conditions are equal in it. */
  readonly order: ReadonlyArray<SortKey>
  readonly limit: number
  readonly after: Position | undefined
}

const runConditions = (run: RunId): ReadonlyArray<Condition> => [
  { field: "project", function: "EQUAL", values: [run.project] },
  { field: "domain", function: "EQUAL", values: [run.domain] },
  { field: "run_name", function: "EQUAL", values: [run.run] }
]

const ascending = (column: Column): SortKey => ({ column, descending: false })

/** Flyte's order. All actions of all runs go by primary key, the only index that holds them all in one order. */
const defaultOrder = (of: ListQuery["of"]): ReadonlyArray<SortKey> =>
  of === "actions"
    ? [ascending("project"), ascending("domain"), ascending("run_name")]
    : [ascending("phase"), { column: "created_at", descending: true }]

const tieBreakers: ReadonlyArray<Column> = ["run_name", "name", "project", "domain"]

/** Ties follow the last direction, and columns with one value are left out, so that one index scan gives the order. */
const totalOrder = (keys: ReadonlyArray<SortKey>, conditions: ReadonlyArray<Condition>): ReadonlyArray<SortKey> => {
  const descending = keys.at(-1)?.descending ?? false
  const varies = ({ column }: SortKey) =>
    column === "name" || !conditions.some((condition) => condition.field === column && condition.function === "EQUAL")
  const all = [...keys, ...tieBreakers.map((column) => ({ column, descending }))]
  return Array.dedupeWith(all, (a, b) => a.column === b.column).filter(varies)
}

const sizeProblem = ({ filters = [], limit = 0, sort = [] }: ListQuery): string | undefined => {
  if (!Number.isInteger(limit) || limit < 0 || limit > ListLimits.page) {
    return `limit must be from 1 to ${ListLimits.page}, not ${limit}`
  }
  if (filters.length > ListLimits.filters) return `a list takes at most ${ListLimits.filters} filters`
  return sort.length > ListLimits.sortFields ? `a list takes at most ${ListLimits.sortFields} sort fields` : undefined
}

const identity = (plan: ListPlan) => JSON.stringify([plan.of === "runs", plan.conditions, plan.pausedOnly, plan.order])

const fits = (position: Position, order: ReadonlyArray<SortKey>) =>
  position.length === order.length &&
  order.every(({ column }, index) => {
    const value = position[index]
    if (value === undefined) return isNullable(column)
    return columnTypes[column] === "text" ? value === storable(String(value)) : typeof value === "number"
  })

const requiredColumns: ReadonlyArray<Column> = [...tieBreakers, "phase", "action_type", "created_at", "updated_at"]

/** Whether a row may lack a value in this column. */
export const isNullable = (column: Column): boolean => !requiredColumns.includes(column)

/** Checks a query. The error names the field or value at fault. */
export const planOf = (query: ListQuery): Either.Either<ListPlan, RequestRefused> =>
  Either.gen(function* () {
    const { filters = [], of, sort = [], token } = query
    const problem = sizeProblem(query) ?? (typeof of === "string" ? undefined : runIdProblem(of))
    if (problem !== undefined) return yield* Either.left(problem)
    const conditions = [
      ...(typeof of === "string" ? [] : runConditions(of)),
      ...(yield* Either.all(filters.map(parseFilter)))
    ]
    const keys = yield* Either.all(
      sort.map(({ descending, field }) => Either.map(columnOf(field), (column) => ({ column, descending })))
    )
    const plan: ListPlan = {
      of,
      conditions,
      pausedOnly: query.pausedOnly ?? false,
      order: totalOrder(keys.length > 0 ? keys : defaultOrder(of), conditions),
      limit: query.limit || ListLimits.defaultPage,
      after: undefined
    }
    if (!token) return plan
    const after = positionOf(identity(plan), token)
    if (after !== undefined && fits(after, plan.order)) return { ...plan, after }
    return yield* Either.left("token is not one that a list with these filters and this order gave")
  }).pipe(Either.mapLeft(invalidArgument))

/** Where a row stands in a plan's order. */
export const positionIn = (plan: ListPlan, row: ActionRow): Position => plan.order.map(({ column }) => row[column])

/** The page in a plan's rows. One row more than the limit shows that another page follows. */
export const pageOf = (plan: ListPlan, rows: ReadonlyArray<ActionRow>): Page => {
  const last = rows.length > plan.limit ? rows[plan.limit - 1] : undefined
  return {
    actions: rows.slice(0, plan.limit).map(actionOf),
    token: last && pageToken(identity(plan), positionIn(plan, last))
  }
}
