import { SqlClient } from "@effect/sql/SqlClient"
import type { SqlError } from "@effect/sql/SqlError"
import { Context, Data, Effect, Layer, type Scope } from "effect"

/** Connections to one Postgres database, kept apart by purpose so that readers cannot starve recording. */
export class Database extends Context.Tag("flyte-recorder/Database")<
  Database,
  {
    /** For recording. Nothing else may take these connections. */
    readonly writer: SqlClient
    /** For users' reads. */
    readonly reader: SqlClient
    /** A client with no stall deadline, for migrations, index builds and pruning. */
    readonly maintenance: Effect.Effect<SqlClient, SqlError, Scope.Scope>
    /**
     * While the scope is open, calls back with the payload of each NOTIFY on the channel, and with `undefined`
     * whenever some may have been missed (after each connect). Those that `writer` sends may be left out. Never fails
     * and never waits for the database.
     */
    readonly listen: (
      channel: string,
      onPayload: (payload: string | undefined) => void
    ) => Effect.Effect<void, never, Scope.Scope>
  }
>() {}

/** The database cannot be used as configured. The message names the cause, and never a password. */
export class DatabaseSetupFailed extends Data.TaggedError("DatabaseSetupFailed")<{ readonly message: string }> {}

/** One client for every purpose, and no notifications. */
export const fromSqlClient = (sql: SqlClient): Database["Type"] => ({
  writer: sql,
  reader: sql,
  maintenance: Effect.succeed(sql),
  listen: () => Effect.void
})

/** Uses the application's own client for everything. It hears no NOTIFY, so streams rely on their polling. */
export const layerFromSqlClient: Layer.Layer<Database, never, SqlClient> = Layer.effect(
  Database,
  Effect.map(SqlClient, fromSqlClient)
)
