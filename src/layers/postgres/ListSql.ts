import { type Column, columnTypes, type Condition, type Value } from "../../domain/ListFilter.js"
import { isNullable, type ListPlan, type SortKey } from "../../domain/ListPlan.js"
import type { FilterFunction } from "../../domain/ListQuery.js"
import type { Position } from "../../domain/PageToken.js"
import { phaseNumber } from "../../domain/Phase.js"
import { seemsCostly } from "./KeySql.js"
import { columnsSql, timeSql } from "./RowSql.js"

/** Adds a parameter and gives the SQL for it. Users' values reach a statement in no other way. */
type Bind = (type: "text" | "integer" | "time" | "bytes", value: Value) => string

const likeEscaped = (value: Value) => String(value).replace(/[\\%_]/g, "\\$&")

const operators: Record<FilterFunction, (values: string) => string> = {
  EQUAL: (value) => `= ${value}`,
  NOT_EQUAL: (value) => `<> ${value}`,
  GREATER_THAN: (value) => `> ${value}`,
  GREATER_THAN_OR_EQUAL: (value) => `>= ${value}`,
  LESS_THAN: (value) => `< ${value}`,
  LESS_THAN_OR_EQUAL: (value) => `<= ${value}`,
  CONTAINS: (value) => `like '%' || ${value} || '%'`,
  CONTAINS_CASE_INSENSITIVE: (value) => `ilike '%' || ${value} || '%'`,
  ENDS_WITH: (value) => `like '%' || ${value}`,
  NOT_ENDS_WITH: (value) => `not like '%' || ${value}`,
  VALUE_IN: (values) => `in (${values})`,
  VALUE_NOT_IN: (values) => `not in (${values})`,
  EXISTS: () => "is not null",
  NOT_EXISTS: () => "is null"
}

const conditionSql = ({ field, function: fn, values }: Condition, bind: Bind): string => {
  const type = typeof field === "string" ? columnTypes[field] : "text"
  const isPattern = operators[fn]("").includes("like")
  const test = operators[fn](values.map((value) => bind(type, isPattern ? likeEscaped(value) : value)).join(", "))
  if (typeof field === "string") return `a.${field} ${test}`
  // A search for the bytes rules out most rows at a small part of the cost of walking the message.
  const key = bind("bytes", field.label)
  const needles = fn === "EQUAL" ? [...values.map((value) => bind("bytes", value)), key] : [key]
  const mayHave = needles.map((needle) => `position(${needle} in a.run_spec) > 0`).join(" and ")
  return `(case when ${mayHave} then flyte_recorder_run_label(a.run_spec, ${key}) end) ${test}`
}

/** Splits an order into runs of columns that one row comparison covers. */
const segmentsOf = (order: ReadonlyArray<SortKey>, after: Position) => {
  const segments: Array<{ descending: boolean; isNullable: boolean; keys: Array<[Column, Value | undefined]> }> = []
  order.forEach(({ column, descending }, index) => {
    const last = segments.at(-1)
    if (last?.descending === descending && !last.isNullable && !isNullable(column))
      last.keys.push([column, after[index]])
    else segments.push({ descending, isNullable: isNullable(column), keys: [[column, after[index]]] })
  })
  return segments
}

/** The rows after a position, as disjoint ranges. An index can seek to each, which it cannot to their `or`. */
const rangesAfter = (order: ReadonlyArray<SortKey>, after: Position, bind: Bind): Array<Array<string>> => {
  const ranges: Array<Array<string>> = []
  const tied: Array<string> = []
  for (const { descending, isNullable, keys } of segmentsOf(order, after)) {
    const columns = `(${keys.map(([column]) => `a.${column}`).join(", ")})`
    const values = keys.flatMap(([column, value]) => (value === undefined ? [] : bind(columnTypes[column], value)))
    if (values.length === 0) {
      if (descending) ranges.push([...tied, `${columns} is not null`])
      tied.push(`${columns} is null`)
    } else {
      ranges.push([...tied, `${columns} ${descending ? "<" : ">"} (${values.join(", ")})`])
      if (isNullable && !descending) ranges.push([...tied, `${columns} is null`])
      tied.push(`${columns} = (${values.join(", ")})`)
    }
  }
  return ranges
}

const hasPausedAction = `exists (
  select from actions p
  where (p.project, p.domain, p.run_name) = (a.project, a.domain, a.run_name) and p.phase = ${phaseNumber("PAUSED")})`

/** The phases that a run's actions are in, as `phases`, at one index probe each. `min` might read the whole run. */
const phasesSql = (inRun: string) => `
  with recursive phases (phase) as (
    (select a.phase from actions a where ${inRun} order by a.phase limit 1)
    union all
    select (select a.phase from actions a where ${inRun} and a.phase > phases.phase order by a.phase limit 1)
    from phases where phases.phase is not null)`

/** The statement for a plan's rows. */
export const listSql = (
  plan: ListPlan,
  { hasPhaseIndex }: { readonly hasPhaseIndex: boolean }
): { readonly text: string; readonly parameters: ReadonlyArray<Value | Buffer> } => {
  const parameters: Array<Value | Buffer> = []
  const bind: Bind = (type, value) => {
    const parameter = `$${parameters.push(type === "bytes" ? Buffer.from(String(value)) : value)}`
    return type === "time"
      ? timeSql(parameter)
      : `${parameter}::${{ text: "text", integer: "int8", bytes: "bytea" }[type]}`
  }
  const conditions = plan.conditions.map((condition) => conditionSql(condition, bind))
  const isByTime = plan.order[0]?.column === "created_at"
  // A run's one index has the phase before the time, so its order by time is a merge of a page from each phase.
  const mergesPhases = hasPhaseIndex && typeof plan.of !== "string" && isByTime
  const where = [
    plan.of === "runs" ? "a.parent_action_name is null" : "true",
    ...conditions,
    // Flyte's index on the time alone holds every child of every run.
    ...(isByTime ? [seemsCostly] : []),
    ...(plan.pausedOnly ? [hasPausedAction] : []),
    ...(mergesPhases ? ["a.phase = phases.phase"] : [])
  ]
  const order = plan.order.map(({ column, descending }) => `a.${column}${descending ? " desc" : ""}`).join(", ")
  const page = `order by ${order} limit ${plan.limit + 1}`
  const rows = (plan.after ? rangesAfter(plan.order, plan.after, bind) : [[]])
    .map(
      (range) => `(select a.*, a.xmin as version from actions a where ${[...where, ...range].join(" and ")} ${page})`
    )
    .join(" union all ")
  const source = mergesPhases
    ? `${phasesSql(conditions.slice(0, 3).join(" and "))} select a.* from phases, lateral (${rows}) a ${page}`
    : `select a.* from (${rows}) a ${page}`
  return {
    text: `select ${columnsSql({ revision: "a.version::text" })} from (${source}) a order by ${order}`,
    parameters
  }
}
