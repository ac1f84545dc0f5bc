import * as Reactivity from "@effect/experimental/Reactivity"
import { PgClient } from "@effect/sql-pg"
import * as SqlClient from "@effect/sql/SqlClient"
import type { Connection } from "@effect/sql/SqlConnection"
import { Effect, Schedule, type Scope, ScopedRef } from "effect"
import pg from "pg"
import { DatabaseSetupFailed } from "../postgres/Database.js"
import type { Engine } from "./Engine.js"
import { EngineSocket } from "./EngineSocket.js"

/** PGlite cannot stop a statement, and sql-pg would wait 5 s for a second connection to ask it to. */
const withoutCancel = (connection: Connection): Connection => ({
  execute: (...args) => Effect.uninterruptible(connection.execute(...args)),
  executeRaw: (...args) => Effect.uninterruptible(connection.executeRaw(...args)),
  executeValues: (...args) => Effect.uninterruptible(connection.executeValues(...args)),
  executeUnprepared: (...args) => Effect.uninterruptible(connection.executeUnprepared(...args)),
  executeStream: (...args) => connection.executeStream(...args)
})

type Start = Effect.Effect<Engine, DatabaseSetupFailed, Scope.Scope>

const restarts = Schedule.union(Schedule.exponential("1 second"), Schedule.spaced("1 minute"))

const connect = (start: Start) =>
  Effect.gen(function* () {
    const engine = yield* start
    const socket = new EngineSocket(engine)
    // Each is spelled out, or `pg` would take it from a PG* variable that is meant for some server.
    const settings = { user: "postgres", database: "postgres", ssl: false, sslnegotiation: "postgres" } as const
    const driver = yield* PgClient.fromPool({
      acquire: Effect.acquireRelease(
        Effect.sync(() => new pg.Pool({ ...settings, max: 1, stream: () => socket }).on("error", () => {})),
        (pool) => Effect.promise(() => pool.end())
      )
    })
    return {
      connection: withoutCancel(yield* driver.reserve),
      // Closing the socket fails the statements that would otherwise wait for ever.
      crashed: Effect.andThen(engine.crashed, () => socket.destroy(new Error("The embedded database has crashed")))
    }
  }).pipe(
    Effect.catchTag(
      "SqlError",
      ({ cause }) => new DatabaseSetupFailed({ message: `The embedded database did not answer: ${String(cause)}` })
    )
  )

/**
 * A client for PGlite's only session. Statements and whole transactions take turns on it.
 * After a crash they fail until `restart`, if there is one, has succeeded.
 */
export const make = (
  start: Start,
  restart?: Start
): Effect.Effect<SqlClient.SqlClient, DatabaseSetupFailed, Scope.Scope> =>
  Effect.gen(function* () {
    const current = yield* ScopedRef.fromAcquire(connect(start))
    const crashed = ScopedRef.get(current).pipe(
      Effect.flatMap((session) => session.crashed),
      Effect.zipRight(Effect.logError("The embedded database crashed. Is its disk full?"))
    )
    const recover = (restart: Start) =>
      ScopedRef.set(current, connect(restart)).pipe(
        // Interrupted, `set` would start an engine and forget to close it.
        Effect.uninterruptible,
        Effect.tapError(({ message }) => Effect.logError(message)),
        Effect.retry(restarts)
      )
    const supervise = restart ? Effect.forever(Effect.zipRight(crashed, recover(restart))) : crashed
    yield* Effect.forkScoped(Effect.interruptible(supervise))

    const turn = yield* Effect.makeSemaphore(1)
    const acquirer = Effect.uninterruptibleMask((restore) =>
      // Yielding first lets those who already wait go ahead of a fiber that has just had its turn.
      restore(Effect.zipRight(Effect.yieldNow(), turn.take(1))).pipe(
        Effect.zipRight(Effect.addFinalizer(() => turn.release(1))),
        Effect.zipRight(ScopedRef.get(current)),
        Effect.map(({ connection }) => connection)
      )
    )
    return yield* SqlClient.make({
      acquirer,
      compiler: PgClient.makeCompiler(),
      spanAttributes: [["db.system.name", "postgresql"]]
    })
  }).pipe(Effect.provideServiceEffect(Reactivity.Reactivity, Reactivity.make))
