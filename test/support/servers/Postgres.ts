import { Effect, type Scope } from "effect"
import { randomBytes } from "node:crypto"
import * as Fs from "node:fs/promises"
import pg from "pg"
import * as Process from "./Process.js"
import * as Tools from "./Tools.js"

const DEFAULT_SETTINGS = { fsync: "on", synchronous_commit: "on", max_connections: 300, unix_socket_directories: "" }

/** A running Postgres. `restart` brings it back on the same port and data after `stop` or `crash`. */
export interface Postgres extends Omit<Process.Server, "kill"> {
  readonly port: number
  /** The superuser's URL for the `postgres` database. */
  readonly url: string
  /** Ends all its processes with SIGKILL. */
  readonly crash: Effect.Effect<void, Process.ServerError>
  /** Creates an empty database and gives its URL. */
  readonly createDatabase: Effect.Effect<string, Process.ServerError>
}

/** Runs SQL on a connection of its own and gives the rows. */
export const query = <Row extends pg.QueryResultRow = Record<string, unknown>>(
  url: string,
  text: string,
  values: Array<unknown> = []
) =>
  Process.attempt(text, async () => {
    // A lost connection also rejects the pending call, which is where it is reported.
    const client = new pg.Client(url).on("error", () => {})
    try {
      await client.connect()
      return (await client.query<Row>(text, values)).rows
    } finally {
      await client.end()
    }
  })

/** Creates an empty database on the server at `url` and gives its URL. */
export const createDatabase = (url: string) =>
  Effect.suspend(() => {
    const name = `test_${randomBytes(6).toString("hex")}`
    return query(url, `create database ${name}`).pipe(Effect.as(new URL(name, url).href))
  })

/** Drops the database at `url`, ending its connections. */
export const dropDatabase = (url: string) =>
  query(new URL("postgres", url).href, `drop database if exists ${new URL(url).pathname.slice(1)} with (force)`)

/** Postgres refuses to run as root, so root hands the folder to the `postgres` user. */
const ownerOf = (directory: string) =>
  Effect.gen(function* () {
    if (process.getuid?.() !== 0) return {}
    const uid = Number(yield* Process.run("id", ["-u", "postgres"]))
    const gid = Number(yield* Process.run("id", ["-g", "postgres"]))
    yield* Process.attempt("hand the data folder over", () => Fs.chown(directory, uid, gid))
    return { uid, gid }
  })

const livingChildren = (parent: number) =>
  Effect.map(Process.run("ps", ["-A", "-o", "pid=,ppid=,stat="]), (table) =>
    table
      .split("\n")
      .map((line) => line.trim().split(/\s+/))
      .filter(([, ppid, state]) => Number(ppid) === parent && !state?.startsWith("Z"))
      .map(([pid]) => Number(pid))
  )

/** Each backend leads its own process group, so they are killed one by one while the paused postmaster starts no more. */
const crash = (postmaster: Process.Child) =>
  postmaster.signal("SIGSTOP").pipe(
    Effect.zipRight(livingChildren(postmaster.pid)),
    Effect.tap((pids) => pids.forEach((pid) => process.kill(pid, "SIGKILL"))),
    Effect.repeat({ until: (pids) => pids.length === 0 }),
    Effect.ensuring(postmaster.kill),
    Effect.asVoid
  )

/** Starts a private, durable Postgres on a free loopback port. It and its data go with the scope. */
export const start = (
  options: { readonly settings?: Readonly<Record<string, string | number>> } = {}
): Effect.Effect<Postgres, Process.ServerError, Scope.Scope> =>
  Effect.gen(function* () {
    const cwd = yield* Process.temporaryDirectory("postgres")
    const runAs = { cwd, ...(yield* ownerOf(cwd)) }
    const initdb = ["-D", cwd, "-U", "postgres", "--auth=trust", "--encoding=UTF8", "--locale=C", "--no-sync"]
    yield* Process.run(yield* Tools.postgresProgram("initdb"), initdb, runAs)

    const port = yield* Process.freePort
    const url = `postgres://postgres@${Process.LOOPBACK}:${port}/postgres`
    const settings = { ...DEFAULT_SETTINGS, ...options.settings, port, listen_addresses: Process.LOOPBACK }
    const args = ["-D", cwd, ...Object.entries(settings).flatMap(([name, value]) => ["-c", `${name}=${value}`])]
    const command = yield* Tools.postgresProgram("postgres")
    // SIGINT is Postgres's fast shutdown; SIGTERM would wait for every client to leave.
    const server = yield* Process.serve({ command, args, stopSignal: "SIGINT", ...runAs }, query(url, "select 1"))
    return { ...server, port, url, crash: Effect.flatMap(server.child, crash), createDatabase: createDatabase(url) }
  })
