import { Either } from "effect"
import { type ActionRow, labelsOf } from "./ActionRow.js"
import { phases } from "./Phase.js"
import type { Filter, FilterFunction } from "./ListQuery.js"
import { isValidName } from "./Text.js"
import { Limits } from "./Limits.js"

/** The columns that lists filter and sort by, and their types. */
export const columnTypes = {
  project: "text",
  domain: "text",
  run_name: "text",
  name: "text",
  parent_action_name: "text",
  action_group: "text",
  phase: "integer",
  action_type: "integer",
  run_source: "text",
  created_by_subject: "text",
  trigger_task_name: "text",
  trigger_name: "text",
  trigger_revision: "integer",
  task_project: "text",
  task_domain: "text",
  task_name: "text",
  task_version: "text",
  function_name: "text",
  created_at: "time",
  updated_at: "time",
  ended_at: "time",
  duration_ms: "integer"
} as const satisfies Partial<Record<keyof ActionRow, string>>

/** A column that lists filter and sort by. */
export type Column = keyof typeof columnTypes

/** A column's value, as in `ActionRow`. */
export type Value = string | number

/** A valid filter. A row that lacks the field meets only NOT_EXISTS, as in SQL. */
export interface Condition {
  readonly field: Column | { readonly label: string }
  readonly function: FilterFunction
  readonly values: ReadonlyArray<Value>
}

/** The values that one filter may have. */
const maxFilterValues = 1_000

const labelPrefix = "labels."
const isColumn = (name: string): name is Column => Object.hasOwn(columnTypes, name)

/** A user's text in a message: quoted, and short. */
export const quoted = (text: string): string => JSON.stringify(text.length > 100 ? `${text.slice(0, 100)}…` : text)

/** The column behind a field. Flyte's SDK has its own names for two. */
export const columnOf = (field: string): Either.Either<Column, string> => {
  if (field === "created_by") return Either.right("created_by_subject")
  if (field === "parent_name") return Either.right("parent_action_name")
  if (field === "trigger_type") return Either.left(`field "trigger_type" is not stored: use run_source or trigger_name`)
  return isColumn(field)
    ? Either.right(field)
    : Either.left(`unknown field ${quoted(field)}: use one of ${Object.keys(columnTypes).join(", ")}`)
}

const isoTime = /^(\d{4}-\d\d-\d\d)(?:[T ](\d\d:\d\d)(?:(:\d\d)(\.\d{1,9})?)?(Z|[+-]\d\d(?::?\d\d)?)?)?$/i

/** Microseconds since 1970. A time without a zone is UTC. */
const parseTime = (text: string): number | undefined => {
  const [, date, time = "00:00", seconds = ":00", fraction = "0", zone = "Z"] = isoTime.exec(text) ?? []
  const millis = Date.parse(`${date}T${time}${seconds}${zone.length === 3 ? `${zone}:00` : zone.toUpperCase()}`)
  // `Date.parse` reads 30 February as a day in March.
  if (date === undefined || Number.isNaN(millis) || !new Date(date).toISOString().startsWith(date)) return undefined
  return millis * 1000 + Math.round(Number(fraction) * 1e6)
}

/** A phase's number, from that number or from its name. */
export const parsePhase = (text: string): number | undefined => {
  const name = text.toUpperCase().replace("ACTION_PHASE_", "")
  const number = phases.findIndex((phase, index) => phase === name || String(index) === text)
  return number < 0 ? undefined : number
}

const parsers = {
  text: {
    expected: `at most ${Limits.nameBytes} bytes of text without NUL`,
    parse: (text: string) => (isValidName(text) ? text : undefined)
  },
  integer: { expected: "an integer", parse: (text: string) => (/^-?\d{1,15}$/.test(text) ? Number(text) : undefined) },
  time: { expected: "an ISO 8601 time", parse: parseTime },
  phase: { expected: "a phase's number or name", parse: parsePhase }
}

const textFunctions: ReadonlyArray<FilterFunction> = [
  "CONTAINS",
  "CONTAINS_CASE_INSENSITIVE",
  "ENDS_WITH",
  "NOT_ENDS_WITH"
]

const countProblem = (fn: FilterFunction, count: number): string | undefined => {
  if (fn === "EXISTS" || fn === "NOT_EXISTS") return count === 0 ? undefined : "takes no value"
  if (fn !== "VALUE_IN" && fn !== "VALUE_NOT_IN") return count === 1 ? undefined : "takes one value"
  return count >= 1 && count <= maxFilterValues ? undefined : `takes from 1 to ${maxFilterValues} values`
}

const fieldOf = (name: string): Either.Either<Condition["field"], string> => {
  if (!name.startsWith(labelPrefix)) return columnOf(name)
  const label = name.slice(labelPrefix.length)
  return label !== "" && isValidName(label) ? Either.right({ label }) : Either.left(`${quoted(name)} names no label`)
}

/** Reads a filter by its field's type, or says what is wrong with it. */
export const parseFilter = (filter: Filter): Either.Either<Condition, string> =>
  Either.flatMap(fieldOf(filter.field), (field) => {
    const refuse = (problem: string) => Either.left(`filter ${filter.function} on ${quoted(filter.field)} ${problem}`)
    const type = typeof field !== "string" ? "text" : field === "phase" ? "phase" : columnTypes[field]
    // Flyte's SDK passes a lone phase as a string where a list belongs, so RECOVERED arrives digit by digit.
    const isSplit = field === "phase" && filter.function === "EQUAL" && filter.values.join() === "1,0"
    const texts = isSplit ? ["10"] : filter.values
    const problem = countProblem(filter.function, texts.length)
    if (problem !== undefined) return refuse(problem)
    if (type !== "text" && textFunctions.includes(filter.function)) return refuse("needs a text field")
    const { expected, parse } = parsers[type]
    const values = texts.map((text): Either.Either<Value, string> => {
      const value = parse(text)
      return value === undefined ? refuse(`needs ${expected}, not ${quoted(text)}`) : Either.right(value)
    })
    return Either.map(Either.all(values), (values) => ({ field, function: filter.function, values }))
  })

const tests: Record<FilterFunction, (stored: Value, value: Value, values: ReadonlyArray<Value>) => boolean> = {
  EQUAL: (stored, value) => stored === value,
  NOT_EQUAL: (stored, value) => stored !== value,
  GREATER_THAN: (stored, value) => stored > value,
  GREATER_THAN_OR_EQUAL: (stored, value) => stored >= value,
  LESS_THAN: (stored, value) => stored < value,
  LESS_THAN_OR_EQUAL: (stored, value) => stored <= value,
  CONTAINS: (stored, value) => String(stored).includes(String(value)),
  CONTAINS_CASE_INSENSITIVE: (stored, value) => String(stored).toLowerCase().includes(String(value).toLowerCase()),
  VALUE_IN: (stored, _, values) => values.includes(stored),
  VALUE_NOT_IN: (stored, _, values) => !values.includes(stored),
  ENDS_WITH: (stored, value) => String(stored).endsWith(String(value)),
  NOT_ENDS_WITH: (stored, value) => !String(stored).endsWith(String(value)),
  EXISTS: () => true,
  NOT_EXISTS: () => false
}

const labelOf = (row: ActionRow, key: string) => Object.entries(labelsOf(row) ?? {}).find(([name]) => name === key)?.[1]

/** Whether a row meets a condition. */
export const meets = (row: ActionRow, { field, function: fn, values }: Condition): boolean => {
  const stored = typeof field === "string" ? row[field] : labelOf(row, field.label)
  return stored === undefined ? fn === "NOT_EXISTS" : tests[fn](stored, values[0] ?? "", values)
}
