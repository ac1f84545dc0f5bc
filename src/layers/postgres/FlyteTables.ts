/** The three tables that the recorder shares with Flyte. One description both creates them and checks Flyte's. */

const time = "timestamp with time zone"

/** A column's type as `format_type` prints it, and its constraints. */
type ColumnDefinition = readonly [type: string, constraints?: string]

const requiredText: ColumnDefinition = ["text", "not null"]
const emptyText: ColumnDefinition = ["text", "not null default ''"]
const requiredInteger: ColumnDefinition = ["integer", "not null"]
const counter: ColumnDefinition = ["integer", "not null default 0"]
const stamps: Record<string, ColumnDefinition> = {
  created_at: [time, "not null default current_timestamp"],
  updated_at: [time, "not null default current_timestamp"]
}

interface TableDefinition {
  readonly key: ReadonlyArray<string>
  readonly columns: Record<string, ColumnDefinition>
}

const actionKey = ["project", "domain", "run_name", "name"]

// Flyte reads every column and fails on one that it does not know, so nothing may be added here.
const tables: Record<string, TableDefinition> = {
  actions: {
    key: actionKey,
    columns: {
      project: requiredText,
      domain: requiredText,
      run_name: emptyText,
      name: requiredText,
      parent_action_name: ["text"],
      phase: ["integer", "not null default 1"],
      run_source: emptyText,
      action_type: counter,
      action_group: ["text"],
      task_project: ["text"],
      task_domain: ["text"],
      task_name: ["text"],
      task_version: ["text"],
      task_type: emptyText,
      task_short_name: ["text"],
      function_name: emptyText,
      environment_name: ["text"],
      action_spec: ["bytea"],
      action_details: ["bytea"],
      detailed_info: ["bytea"],
      run_spec: ["bytea"],
      abort_requested_at: [time],
      abort_attempt_count: counter,
      abort_reason: ["text"],
      ...stamps,
      ended_at: [time],
      duration_ms: ["bigint"],
      attempts: counter,
      cache_status: counter,
      trigger_name: ["text"],
      trigger_task_name: ["text"],
      trigger_revision: ["bigint"],
      created_by: ["bytea"],
      created_by_subject: ["text"]
    }
  },
  action_events: {
    key: [...actionKey, "attempt", "phase", "version"],
    columns: {
      ...Object.fromEntries(actionKey.map((name) => [name, requiredText])),
      attempt: requiredInteger,
      phase: requiredInteger,
      version: requiredInteger,
      info: ["bytea"],
      error_kind: ["text"],
      ...stamps
    }
  },
  task_specs: { key: ["digest"], columns: { digest: requiredText, spec: ["bytea", "not null"], ...stamps } }
}

/** Creates the tables. Flyte's own migrations accept them, and add its indexes, when it first starts. */
export const createFlyteTables: ReadonlyArray<string> = Object.entries(tables).map(([name, { columns, key }]) => {
  const definitions = Object.entries(columns).map(([column, definition]) => `${column} ${definition.join(" ")}`)
  return `create table ${name} (${definitions.join(", ")}, primary key (${key.join(", ")}))`
})

/** A column as the catalogue has it. `keyPosition` counts from 0 in the primary key. */
export type FoundColumn = readonly [
  table: string,
  name: string,
  type: string,
  needsValue: boolean,
  keyPosition: number | null
]

/** Reads the `FoundColumn`s of whichever of the tables exist. */
export const findColumns = `
  select t.name, c.attname::text, format_type(c.atttypid, c.atttypmod),
    c.attnotnull and not c.atthasdef and c.attidentity = '', array_position(k.indkey::smallint[], c.attnum)
  from unnest('{${Object.keys(tables).join(",")}}'::text[]) as t (name)
  join pg_attribute c on c.attrelid = to_regclass(t.name) and c.attnum > 0 and not c.attisdropped
  left join pg_index k on k.indrelid = c.attrelid and k.indisprimary`

/** Why the recorder cannot use these tables. Columns that a newer Flyte added are fine if an insert may omit them. */
export const schemaProblems = (found: ReadonlyArray<FoundColumn>): Array<string> =>
  Object.entries(tables).flatMap(([table, { columns, key }]) => {
    const own = found.filter(([name]) => name === table)
    if (own.length === 0) return [`table ${table} is missing`]
    const problems = Object.entries(columns).flatMap(([column, [type]]) => {
      const foundType = own.find(([, name]) => name === column)?.[2]
      if (foundType === undefined) return [`column ${table}.${column} is missing`]
      return foundType === type ? [] : [`column ${table}.${column} is ${foundType}, not ${type}`]
    })
    for (const [, column, , needsValue] of own) {
      if (needsValue && !(column in columns)) problems.push(`column ${table}.${column} is unknown and has no default`)
    }
    if (own.some(([, column, , , position]) => (position ?? -1) !== key.indexOf(column))) {
      problems.push(`the primary key of ${table} is not (${key.join(", ")})`)
    }
    return problems
  })
