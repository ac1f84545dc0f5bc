/** The same work with the service taken out, which shows how much room is left. */
import { Effect } from "effect"
import pg from "pg"
import { createFlyteTables } from "../../src/layers/postgres/FlyteTables.js"
import * as Process from "../../test/support/servers/Process.js"
import { freshDatabase, type Lab, rate } from "../Scenario.js"

const emptyAnswers = `require("node:http")
  .createServer((request, response) => request.resume().on("end", () => response.end()))
  .listen(Number(process.argv[1]), "127.0.0.1")`

/** A Node HTTP server that answers every request at once and stores nothing. */
export const idleServer = Effect.gen(function* () {
  const port = yield* Process.freePort
  const url = `http://${Process.LOOPBACK}:${port}`
  const server = yield* Process.serve(
    { command: process.execPath, args: ["-e", emptyAnswers, `${port}`] },
    Process.answersOk(url)
  )
  return { url, pid: yield* server.pid }
})

/** The rate at which Postgres alone does `count` units of work, from two connections. Each statement takes a range. */
export const postgresAlone = (lab: Lab, count: number, batchSize: number, statements: ReadonlyArray<string>) =>
  Effect.gen(function* () {
    const connectionString = yield* freshDatabase(lab)
    const pool = yield* Effect.acquireRelease(
      Effect.sync(() => new pg.Pool({ connectionString }).on("error", () => undefined)),
      (pool) => Effect.promise(() => pool.end())
    )
    yield* Effect.promise(() => pool.query(createFlyteTables.join(";")))
    const starts = Array.from({ length: Math.ceil(count / batchSize) }, (_, batch) => batch * batchSize).values()
    const work = async () => {
      for (const start of starts) for (const text of statements) await pool.query(text, [start, start + batchSize - 1])
    }
    const { value } = yield* rate(lab, process.pid, () => Promise.all([work(), work()]).then(() => count))
    return value
  })
