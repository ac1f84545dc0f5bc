import type { SqlClient } from "@effect/sql/SqlClient"
import { Effect, Layer } from "effect"
import { Database, type DatabaseSetupFailed, fromSqlClient } from "../postgres/Database.js"
import * as DataDir from "./DataDir.js"
import * as Engine from "./Engine.js"
import * as Session from "./Session.js"
import * as Upkeep from "./Upkeep.js"

const serve = (sql: SqlClient) =>
  Effect.as(Effect.forkScoped(Effect.interruptible(Upkeep.run(sql))), fromSqlClient(sql))

/** Postgres inside this process, in a folder that no other process may share. A commit is synced before it returns. */
export const layer = (options: { readonly dataDir: string }): Layer.Layer<Database, DatabaseSetupFailed> =>
  Layer.scoped(
    Database,
    Effect.flatMap(
      DataDir.claim(options.dataDir, (cluster) => Session.make(Engine.start(cluster), Engine.start(cluster))),
      serve
    )
  )

/** The same database without a folder, for tests. Its contents end with the layer. */
export const layerInMemory: Layer.Layer<Database, DatabaseSetupFailed> = Layer.scoped(
  Database,
  Effect.flatMap(Session.make(Engine.start()), serve)
)
