import * as Reactivity from "@effect/experimental/Reactivity"
import { PgClient } from "@effect/sql-pg"
import * as SqlClient from "@effect/sql/SqlClient"
import type { Connection } from "@effect/sql/SqlConnection"
import type { SqlError } from "@effect/sql/SqlError"
import type { PGlite } from "@electric-sql/pglite"
import { Effect, type Scope } from "effect"
import pg from "pg"
import { EngineSocket } from "./EngineSocket.js"

/** PGlite cannot stop a statement, and sql-pg would wait 5 s for a second connection to ask it to. */
const withoutCancel = (connection: Connection): Connection => ({
  execute: (...args) => Effect.uninterruptible(connection.execute(...args)),
  executeRaw: (...args) => Effect.uninterruptible(connection.executeRaw(...args)),
  executeValues: (...args) => Effect.uninterruptible(connection.executeValues(...args)),
  executeUnprepared: (...args) => Effect.uninterruptible(connection.executeUnprepared(...args)),
  executeStream: (...args) => connection.executeStream(...args)
})

/** A client for PGlite's only session. Statements and whole transactions take turns on it. */
export const make = (engine: PGlite): Effect.Effect<SqlClient.SqlClient, SqlError, Scope.Scope> =>
  Effect.gen(function* () {
    // Each is spelled out, or `pg` would take it from a PG* variable that is meant for some server.
    const settings = { user: "postgres", database: "postgres", ssl: false, sslnegotiation: "postgres" } as const
    const driver = yield* PgClient.fromPool({
      acquire: Effect.acquireRelease(
        Effect.sync(() => new pg.Pool({ ...settings, max: 1, stream: () => new EngineSocket(engine) })),
        (pool) => Effect.promise(() => pool.end())
      )
    })
    const connection = withoutCancel(yield* Effect.uninterruptible(driver.reserve))
    const turn = yield* Effect.makeSemaphore(1)

    const acquirer = Effect.uninterruptibleMask((restore) =>
      // Yielding first lets those who already wait go ahead of a fiber that has just had its turn.
      restore(Effect.zipRight(Effect.yieldNow(), turn.take(1))).pipe(
        Effect.zipRight(Effect.addFinalizer(() => turn.release(1))),
        Effect.as(connection)
      )
    )
    return yield* SqlClient.make({
      acquirer,
      compiler: PgClient.makeCompiler(),
      spanAttributes: [["db.system.name", "postgresql"]]
    })
  }).pipe(Effect.provideServiceEffect(Reactivity.Reactivity, Reactivity.make))
