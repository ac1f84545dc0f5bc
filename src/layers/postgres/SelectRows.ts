import type { SqlClient } from "@effect/sql/SqlClient"
import type { SqlError } from "@effect/sql/SqlError"
import { Effect, Schema } from "effect"

/**
 * Runs a statement and decodes each row, taken as an array so that a client's name transforms do not matter. The
 * statement fixes the row's shape, so a mismatch is a defect.
 */
export const selectRows = <A, I>(
  sql: SqlClient,
  row: Schema.Schema<A, I>,
  statement: string,
  parameters: ReadonlyArray<unknown> = []
): Effect.Effect<ReadonlyArray<A>, SqlError> =>
  Effect.map(sql.unsafe(statement, parameters).values, (rows) => {
    const decode = Schema.decodeUnknownSync(row)
    return rows.map((values) => decode(values))
  })
