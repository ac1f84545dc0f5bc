// A process that commits numbered rows and prints each number once its commit has returned.
import { Effect } from "effect"
import { writeSync } from "node:fs"
import * as Embedded from "../../../src/layers/embedded/Embedded.js"
import { Database } from "../../../src/layers/postgres/Database.js"

const [dataDir, count] = process.argv.slice(2)

await Effect.gen(function* () {
  const { writer: sql } = yield* Database
  yield* sql`CREATE TABLE IF NOT EXISTS numbers (n serial PRIMARY KEY)`
  for (let written = 0; written < Number(count); written++) {
    const [{ n }] = yield* sql`INSERT INTO numbers DEFAULT VALUES RETURNING n`
    writeSync(1, `${n}\n`)
  }
}).pipe(Effect.provide(Embedded.layer({ dataDir })), Effect.runPromise)
