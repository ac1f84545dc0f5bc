import type { PGlite } from "@electric-sql/pglite"
import { Effect, Layer } from "effect"
import { Database, DatabaseSetupFailed, fromSqlClient } from "../postgres/Database.js"
import * as DataDir from "./DataDir.js"
import * as Engine from "./Engine.js"
import * as Session from "./Session.js"
import * as Upkeep from "./Upkeep.js"

const serve = (engine: PGlite) =>
  Session.make(engine).pipe(
    Effect.mapError(
      (error) => new DatabaseSetupFailed({ message: `The embedded database did not answer: ${String(error.cause)}` })
    ),
    Effect.tap((sql) => Effect.forkScoped(Effect.interruptible(Upkeep.run(sql)))),
    Effect.map(fromSqlClient)
  )

/** Postgres inside this process, in a folder that no other process may share. A commit is synced before it returns. */
export const layer = (options: { readonly dataDir: string }): Layer.Layer<Database, DatabaseSetupFailed> =>
  Layer.scoped(Database, Effect.flatMap(DataDir.claim(options.dataDir, Engine.start), serve))

/** The same database without a folder, for tests. Its contents end with the layer. */
export const layerInMemory: Layer.Layer<Database, DatabaseSetupFailed> = Layer.scoped(
  Database,
  Effect.flatMap(Engine.start(), serve)
)
