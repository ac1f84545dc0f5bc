import { Schema } from "effect"
import { Action } from "./Action.js"
import { RunId } from "./ActionId.js"

/** Flyte's filter functions. */
export const FilterFunction = Schema.Literal(
  "EQUAL",
  "NOT_EQUAL",
  "GREATER_THAN",
  "GREATER_THAN_OR_EQUAL",
  "LESS_THAN",
  "LESS_THAN_OR_EQUAL",
  "CONTAINS",
  "CONTAINS_CASE_INSENSITIVE",
  "VALUE_IN",
  "VALUE_NOT_IN",
  "ENDS_WITH",
  "NOT_ENDS_WITH",
  "EXISTS",
  "NOT_EXISTS"
)
export type FilterFunction = typeof FilterFunction.Type

/** A condition on one field. Values are text, as in Flyte's protocol, and are read by the field's type. */
export const Filter = Schema.Struct({
  field: Schema.String,
  function: FilterFunction,
  values: Schema.Array(Schema.String)
})
export type Filter = typeof Filter.Type

/** A request for one page of runs, or of actions. */
export const ListQuery = Schema.Struct({
  /** The root action of each run, every action of every run, or every action of one run. */
  of: Schema.Union(Schema.Literal("runs", "actions"), RunId),
  /** All must hold. */
  filters: Schema.optional(Schema.Array(Filter)),
  /** Only runs in which some action is PAUSED. */
  pausedOnly: Schema.optional(Schema.Boolean),
  sort: Schema.optional(Schema.Array(Schema.Struct({ field: Schema.String, descending: Schema.Boolean }))),
  limit: Schema.optional(Schema.Number),
  /** The `token` of the page before. */
  token: Schema.optional(Schema.String)
})
export type ListQuery = typeof ListQuery.Type

/** One page of a list. The last page has no token. */
export const Page = Schema.Struct({ actions: Schema.Array(Action), token: Schema.optional(Schema.String) })
export type Page = typeof Page.Type
