import type { SqlClient } from "@effect/sql/SqlClient"
import { SqlError } from "@effect/sql/SqlError"
import { Effect } from "effect"

/** Runs the body in a transaction. @effect/sql makes a defect of a COMMIT or ROLLBACK that fails; here it is an error. */
export const inTransaction = <A, E>(sql: SqlClient, body: Effect.Effect<A, E>): Effect.Effect<A, E | SqlError> =>
  Effect.catchAllDefect(sql.withTransaction(body), (defect) =>
    defect instanceof SqlError ? Effect.fail(defect) : Effect.die(defect)
  )
