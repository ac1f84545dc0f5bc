import type { SqlClient } from "@effect/sql/SqlClient"
import { SqlError } from "@effect/sql/SqlError"
import { Effect, type Scope } from "effect"
import { probing } from "../../services/Backoff.js"
import * as FailureLog from "../../services/FailureLog.js"
import { Database, DatabaseSetupFailed } from "./Database.js"
import { migrate, missingIndexes } from "./Migrations.js"
import { isOutage, queryFailure, reasonOf, sqlStateOf } from "./SqlFailure.js"

/** Runs a statement on the recording connections, once the database is migrated. */
export type Gate = <A>(query: (sql: SqlClient) => Effect.Effect<A, SqlError>) => Effect.Effect<A, SqlError>

/** A function, table or key is gone: the database is being restored, or was restored from before we were installed. */
const isUndefinedObject = (error: SqlError) => ["42883", "42P01", "42P10"].includes(sqlStateOf(error) ?? "")

/** Names the cause of a failure to set the database up. */
export const setupFailure = (error: SqlError | DatabaseSetupFailed): DatabaseSetupFailed =>
  error._tag === "SqlError"
    ? new DatabaseSetupFailed({ message: `cannot use the database: ${reasonOf(error)}` })
    : error

/**
 * Migrates the database. A wrong password, name or schema fails at once. A database that is merely down does not,
 * since a watcher that runs meanwhile keeps the last state of every TaskAction that is deleted.
 */
export const make: Effect.Effect<Gate, DatabaseSetupFailed, Database | Scope.Scope> = Effect.gen(function* () {
  const { writer } = yield* Database
  const log = FailureLog.make("database", "The database failed")
  const migrating = yield* Effect.makeSemaphore(1)
  let isMigrated = false
  // Tables that disappear later are being restored. New ones would be in the backup's way.
  let mayCreateTables = true

  const adviseOnIndexes = Effect.flatMap(missingIndexes(writer), (indexes) =>
    Effect.logInfo("Lists will be faster after `flyte-recorder migrate` has built their indexes").pipe(
      Effect.annotateLogs({ indexes: indexes.join(", ") }),
      Effect.when(() => indexes.length > 0)
    )
  )

  const setUp = Effect.suspend(() => migrate(writer, { mayCreateTables })).pipe(
    Effect.zipRight(adviseOnIndexes),
    Effect.tap(() => void ([isMigrated, mayCreateTables] = [true, false])),
    Effect.unless(() => isMigrated),
    migrating.withPermits(1)
  )

  // Until a later refusal is mended it is an outage to callers: nothing that they sent is at fault.
  const setUpLater = Effect.catchTag(setUp, "DatabaseSetupFailed", (cause) => new SqlError({ cause }))

  const gate: Gate = (query) => {
    const attempt = Effect.suspend(() => (isMigrated ? query(writer) : Effect.zipRight(setUpLater, query(writer))))
    return attempt.pipe(
      Effect.catchIf(isUndefinedObject, () => {
        isMigrated = false
        return attempt
      }),
      Effect.tapBoth({ onFailure: (error) => log.failed(queryFailure(error)), onSuccess: () => log.recovered })
    )
  }

  yield* setUp.pipe(
    Effect.catchAll((error) =>
      error._tag === "SqlError" && isOutage(error)
        ? Effect.zipRight(
            log.failed(queryFailure(error)),
            Effect.forkScoped(
              Effect.interruptible(
                Effect.retry(
                  gate(() => Effect.void),
                  probing
                )
              )
            )
          )
        : Effect.fail(setupFailure(error))
    )
  )
  return gate
})
