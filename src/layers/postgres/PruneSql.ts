/** What the steps of pruning share. */
import type { SqlClient } from "@effect/sql/SqlClient"
import type { SqlError } from "@effect/sql/SqlError"
import { Array as Arr, Effect, Option, Stream } from "effect"
import { inTransaction } from "./Transaction.js"

/** The most rows that one statement deletes. */
export const batchRows = 1_000

// Only index seeks, whatever the statistics say: a scan per batch would make the whole quadratic.
const plans = ["seqscan", "bitmapscan", "hashjoin", "mergejoin", "hashagg", "sort", "incremental_sort"].map(
  (plan) => `enable_${plan} = off`
)
const settings = [
  "transaction isolation level read committed",
  ...[...plans, "jit = off", "idle_in_transaction_session_timeout = '10s'"].map((setting) => `local ${setting}`)
]
  .map((setting) => `set ${setting}`)
  .join("; ")

/** A transaction in which each statement sees the latest commits, and that the server ends if this process hangs. */
export const transaction = <A, E>(sql: SqlClient, body: Effect.Effect<A, E>): Effect.Effect<A, E | SqlError> =>
  inTransaction(sql, Effect.zipRight(sql.unsafe(settings).raw, body))

/** Pages, each read after the last row of the one before, until one is empty. */
export const pages = <Row, E>(
  read: (last: Row | undefined) => Effect.Effect<ReadonlyArray<Row>, E>
): Stream.Stream<ReadonlyArray<Row>, E> =>
  Stream.unfoldEffect(undefined, (last: Row | undefined) =>
    Effect.map(read(last), (rows) => Option.map(Arr.last(rows), (next) => [rows, next] as const))
  )

/** The condition that `columns` sort after the values, which are the first parameters. No values mean the start. */
export const after = (columns: string, values: ReadonlyArray<unknown>): string =>
  values.length === 0 ? "true" : `(${columns}) > (${values.map((_, index) => `$${index + 1}`).join(", ")})`
