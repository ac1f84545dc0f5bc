import { Command } from "@effect/cli"
import { Console, Effect, Layer } from "effect"
import { Database } from "../postgres/Database.js"
import { buildIndexes, migrate } from "../postgres/Migrations.js"
import { setupFailure } from "../postgres/SchemaGate.js"
import * as Flags from "./Flags.js"
import { onDatabase, requireDatabase } from "./Wiring.js"

const run = Effect.gen(function* () {
  const sql = yield* (yield* Database).maintenance
  yield* migrate(sql)
  const built = yield* buildIndexes(sql)
  yield* Console.log(
    `The database is up to date. ${built.length === 0 ? "No index was missing." : `Built: ${built.join(", ")}.`}`
  )
}).pipe(Effect.scoped, Effect.mapError(setupFailure))

/** The one step that `serve` does not take by itself: indexes on tables that Flyte made. */
export const migrateCommand = Command.make("migrate", Flags.database, (flags) =>
  Effect.zipRight(requireDatabase(flags), Effect.scoped(Layer.build(onDatabase(flags, Layer.effectDiscard(run)))))
).pipe(Command.withDescription("Prepare the database, and build the indexes for fast lists without blocking writes."))
