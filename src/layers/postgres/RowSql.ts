import { actionKinds } from "../../domain/Action.js"
import type { ActionRow } from "../../domain/ActionRow.js"

/** A time as microseconds since 1970. */
export const microsSql = (time: string): string => `(extract(epoch from ${time}) * 1000000)::int8`

/** The time that a parameter gives in microseconds since 1970. */
export const timeSql = (parameter: string): string =>
  `(timestamptz 'epoch' + ${parameter}::float8 * interval '1 microsecond')`

/** What `rowOf` reads, from a row of `actions` called `a`. */
export const columnsSql = ({ revision = "a.xmin::text", withSpec = false } = {}): string => `
  a.project, a.domain, a.run_name, a.name, a.parent_action_name, a.action_group, a.action_type, a.phase, a.attempts,
  a.cache_status, ${microsSql("a.created_at")} as created, ${microsSql("a.updated_at")} as updated,
  ${microsSql("a.ended_at")} as ended, a.duration_ms, a.function_name, a.task_project, a.task_domain, a.task_name,
  a.task_version, a.task_type, a.task_short_name, a.environment_name, a.run_source, a.created_by_subject,
  a.trigger_name, a.trigger_task_name, a.trigger_revision, a.created_by, a.run_spec,
  case when ${withSpec} or a.action_type = ${actionKinds.indexOf("condition")} then a.action_spec end, ${revision}`

/** How many values `columnsSql` selects. */
export const columnCount = 31

/** A text column's value. */
export const text = (value: unknown): string | undefined => (typeof value === "string" ? value : undefined)

/** A byte column's value. */
export const bytes = (value: unknown): Uint8Array | undefined => (value instanceof Uint8Array ? value : undefined)

const number = (value: unknown) => (value === null ? undefined : Number(value))

/** Reads the values of `columnsSql`, by hand: a run's snapshot reads tens of thousands of rows. */
export const rowOf = (values: ReadonlyArray<unknown>): ActionRow => {
  let index = 0
  const next = () => values[index++]
  return {
    project: String(next()),
    domain: String(next()),
    run_name: String(next()),
    name: String(next()),
    parent_action_name: text(next()),
    action_group: text(next()),
    action_type: Number(next()),
    phase: Number(next()),
    attempts: Number(next()),
    cache_status: Number(next()),
    created_at: Number(next()),
    updated_at: Number(next()),
    ended_at: number(next()),
    duration_ms: number(next()),
    function_name: String(next()),
    task_project: text(next()),
    task_domain: text(next()),
    task_name: text(next()),
    task_version: text(next()),
    task_type: String(next()),
    task_short_name: text(next()),
    environment_name: text(next()),
    run_source: String(next()),
    created_by_subject: text(next()),
    trigger_name: text(next()),
    trigger_task_name: text(next()),
    trigger_revision: number(next()),
    created_by: bytes(next()),
    run_spec: bytes(next()),
    action_spec: bytes(next()),
    revision: String(next())
  }
}
