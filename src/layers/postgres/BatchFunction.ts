import { identity } from "effect"
import { hash } from "node:crypto"
import type { ActionId } from "../../domain/ActionId.js"
import { withKeptPlan } from "./KeptPlans.js"
import { bytesArray, intArray, textArray, timeArray, timeValue } from "./PgArray.js"

/** One column of a batch: its SQL type, and its parameter for a list of items and for a single one. */
export interface Column<Item> {
  readonly type: string
  readonly many: (items: ReadonlyArray<Item>) => Buffer
  readonly one: (item: Item) => unknown
}

const column =
  <A>(type: string, many: (values: ReadonlyArray<A | undefined>) => Buffer, one: (value: A) => unknown = identity) =>
  <Item>(get: (item: Item) => A | undefined): Column<Item> => ({
    type,
    many: (items) => many(items.map(get)),
    one: (item) => {
      const value = get(item)
      return value === undefined ? null : one(value)
    }
  })

export const text = column("text", textArray)
export const integer = column("integer", intArray)
export const bytes = column("bytea", bytesArray)
export const time = column("timestamptz", timeArray, timeValue)

/** Items passed to a function, as one parameter per column. */
export interface Batch<Item> {
  readonly declarations: ReadonlyArray<string>
  /** The items as a table, numbered from 1 in `position`. Unpacking costs time, so name the columns that are used. */
  readonly table: (alias: string, columns?: ReadonlyArray<string>) => string
  /** Whether any item has a value in a column. */
  readonly hasAny: (column: string) => string
  /** How many items there are. */
  readonly size: string
  readonly encode: (items: ReadonlyArray<Item>) => Array<unknown>
}

/** Describes a batch. `name` keeps its parameters apart from other batches' and from column names. */
export type BatchOf = <Item>(name: string, columns: Record<string, Column<Item>>) => Batch<Item>

/** Any number of items, as arrays. */
export const many: BatchOf = (name, columns) => ({
  declarations: Object.entries(columns).map(([column, { type }]) => `${name}_${column} ${type}[]`),
  table: (alias, used = Object.keys(columns)) =>
    `unnest(${used.map((column) => `${name}_${column}`).join(", ")})
     with ordinality as ${alias} (${used.join(", ")}, position)`,
  hasAny: (column) => `cardinality(array_remove(${name}_${column}, null)) > 0`,
  size: `cardinality(${name}_${Object.keys(columns)[0]})`,
  encode: (items) => Object.values(columns).map(({ many }) => many(items))
})

/** One item, as plain values, which Postgres need not unpack. With no item they are all null. */
export const one: BatchOf = (name, columns) => ({
  declarations: Object.entries(columns).map(([column, { type }]) => `${name}_${column} ${type}`),
  table: (alias, used = Object.keys(columns)) =>
    `(select ${used.map((column) => `${name}_${column}`).join(", ")}, 1) as ${alias} (${used.join(", ")}, position)`,
  hasAny: (column) => `${name}_${column} is not null`,
  size: "1",
  encode: ([item]) => Object.values(columns).map(({ one }) => (item === undefined ? null : one(item)))
})

/** The key columns of a batch whose items have an action id. */
export const keyColumns = <Item>(id: (item: Item) => ActionId): Record<string, Column<Item>> => ({
  project: text((item) => id(item).project),
  domain: text((item) => id(item).domain),
  run_name: text((item) => id(item).run),
  name: text((item) => id(item).name)
})

/** The order in which to insert the items `c`. Replicas that insert in one order cannot deadlock. */
export const keyOrder = `c.project collate "C", c.domain collate "C", c.run_name collate "C", c.name collate "C"`

/** A PL/pgSQL function, and the statement that calls it. */
export interface BatchFunction {
  readonly name: string
  readonly definition: string
  readonly call: string
}

/**
 * Writes go through functions because Postgres keeps their plans, also behind a pooler, and a batch is then one round
 * trip and one commit. The name ends in a hash of the text, so that two releases can run side by side.
 */
export const batchFunction = (options: {
  readonly name: string
  readonly parameters: ReadonlyArray<string>
  readonly returns: string
  readonly declare: string
  readonly body: string
}): BatchFunction => {
  // A plan made while a table is still empty must stay good when it is large, hence no scans and no sorts.
  const text = `(${options.parameters.join(", ")}) returns ${options.returns} language plpgsql
    set plan_cache_mode = force_generic_plan set enable_seqscan = off set enable_sort = off set enable_incremental_sort = off
    set jit = off set lock_timeout = '1s'
    as $function$
    declare ${options.declare}
    begin
      if current_setting('synchronous_commit') = 'off' then
        perform set_config('synchronous_commit', 'on', true);
      end if;
      ${options.body}
    end $function$`
  const name = `flyte_recorder_${options.name}_${hash("sha256", text).slice(0, 12)}`
  return {
    name,
    definition: `create function ${name} ${text}`,
    call: withKeptPlan(`select ${name}(${options.parameters.map((_, index) => `$${index + 1}`).join(", ")})`)
  }
}
