/** The same work with the service taken out, which shows how much room is left. */
import { Effect } from "effect"
import { createRequire } from "node:module"
import pg from "pg"
import { createFlyteTables } from "../../src/layers/postgres/FlyteTables.js"
import { query } from "../../test/support/servers/Postgres.js"
import * as Process from "../../test/support/servers/Process.js"
import { freshDatabase, type Lab, rate } from "../Scenario.js"

const emptyAnswers = `require("node:http")
  .createServer((request, response) => request.resume().on("end", () => response.end()))
  .listen(Number(process.argv[1]), "127.0.0.1")`

const oneStatementEach = `const [port, driver, connectionString, statements] = process.argv.slice(1)
const pool = new (require(driver).Pool)({ connectionString })
const byPath = new Map(Object.entries(JSON.parse(statements)).map(([path, text]) => [path, { text, calls: 0 }]))
require("node:http")
  .createServer((request, response) => request.resume().on("end", async () => {
    const statement = byPath.get(request.url)
    const result = statement && await pool.query({
      name: request.url, text: statement.text, values: [statement.calls++], rowMode: "array" })
    response.statusCode = result?.rowCount === 0 ? 500 : 200
    response.end()
  }))
  .listen(Number(port), "127.0.0.1")`

const nodeServer = (script: string, args: ReadonlyArray<string> = []) =>
  Effect.gen(function* () {
    const port = yield* Process.freePort
    const url = `http://${Process.LOOPBACK}:${port}`
    const server = yield* Process.serve(
      { command: process.execPath, args: ["-e", script, `${port}`, ...args] },
      Process.answersOk(url)
    )
    return { url, pid: yield* server.pid }
  })

/** A Node HTTP server that answers every request at once and stores nothing. */
export const idleServer = nodeServer(emptyAnswers)

/**
 * A Node HTTP server that decodes nothing, and runs one prepared statement for each call. `$1` counts the calls of its
 * path. A statement that meets no row fails the call.
 */
export const statementServer = (databaseUrl: string, statementsByPath: Record<string, string>) =>
  nodeServer(oneStatementEach, [
    createRequire(import.meta.url).resolve("pg"),
    databaseUrl,
    JSON.stringify(statementsByPath)
  ])

/** A database with Flyte's tables and no index but their keys. */
export const bareDatabase = (lab: Lab) =>
  Effect.tap(freshDatabase(lab), (url) => query(url, createFlyteTables.join(";")))

/** The rate at which Postgres alone does `count` units of work, from two connections. Each statement takes a range. */
export const postgresAlone = (lab: Lab, count: number, batchSize: number, statements: ReadonlyArray<string>) =>
  Effect.gen(function* () {
    const connectionString = yield* bareDatabase(lab)
    const pool = yield* Effect.acquireRelease(
      Effect.sync(() => new pg.Pool({ connectionString }).on("error", () => undefined)),
      (pool) => Effect.promise(() => pool.end())
    )
    const starts = Array.from({ length: Math.ceil(count / batchSize) }, (_, batch) => batch * batchSize).values()
    const work = async () => {
      for (const start of starts) for (const text of statements) await pool.query(text, [start, start + batchSize - 1])
    }
    const { value } = yield* rate(lab, process.pid, () => Promise.all([work(), work()]).then(() => count))
    return value
  })
