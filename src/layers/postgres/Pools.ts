import * as Reactivity from "@effect/experimental/Reactivity"
import { PgClient } from "@effect/sql-pg"
import { Effect, Iterable, Layer, Redacted } from "effect"
import * as net from "node:net"
import type { Duplex } from "node:stream"
import pg from "pg"
import { Database, DatabaseSetupFailed } from "./Database.js"
import { isDirect, keepPlans } from "./KeptPlans.js"
import * as Listener from "./Listener.js"
import { setReadLimits } from "./ReadLimits.js"

interface Limits {
  readonly size: number
  /** How long a connection may be in use with no byte arriving. */
  readonly stallMillis?: number
  /** A read's plan that suits a table of a few rows must not outlast a burst of writes. */
  readonly planLifeMillis?: number
  /** Run once on each session that is ours alone. */
  readonly setUp?: string
}

const WRITER: Limits = { size: 6, stallMillis: 5_000 }
const READER: Limits = { size: 8, stallMillis: 15_000, planLifeMillis: 5_000, setUp: setReadLimits("session") }
const MAINTENANCE: Limits = { size: 2 }

/** Covers the wait for a free connection as well as opening one. */
const CONNECT_TIMEOUT_MILLIS = 3_000
const KEEP_ALIVE_MILLIS = 10_000
const IDLE_TIMEOUT_MILLIS = 60_000
const CLOSE_TIMEOUT_MILLIS = 1_000
/** How long a stalled connection stays open for its cancellation to arrive. A pooler ignores one for a client that left. */
const CANCEL_GRACE_MILLIS = 250

const READ_ONLY_TRANSACTION = "25006"
const CANCEL_REQUEST_CODE = 80877102
const SSL_MODES = ["disable", "allow", "prefer", "require", "verify-ca", "verify-full"]
const SSL_PARAMETERS = ["ssl", "sslmode", "sslrootcert", "sslcert", "sslkey"]

/** What `pg` has and its types leave out. The tests on a real server depend on each. */
declare module "pg" {
  interface Connection {
    attachListeners(stream: Duplex): void
  }
  interface Client {
    readonly readyForQuery: boolean
    readonly processID: number
    readonly secretKey: number
  }
}

interface Settings extends pg.ClientConfig {
  /** Go on without TLS when the server has none. */
  readonly tlsIsOptional?: boolean
}

/** Reads the URL as libpq does. Certificate files are read once, here, where a missing one can be reported. */
const parseUrl = (url: string): Settings => {
  const [, address, query] = /^(postgres(?:ql)?:\/\/[^/?#]*(?:\/[^@?#]*)?)(?:\?([^#]*))?$/.exec(url) ?? []
  if (address === undefined) {
    throw new Error("expected postgres://user:password@host:port/database, with special characters percent-encoded")
  }
  const params = new URLSearchParams(query)
  const systemRoots = params.get("sslrootcert") === "system"
  const implied = systemRoots ? "verify-full" : params.get("ssl") === "true" ? "require" : "prefer"
  const mode = params.get("sslmode") ?? (process.env.PGSSLMODE || implied)
  if (!SSL_MODES.includes(mode)) throw new Error(`sslmode must be one of ${SSL_MODES.join(", ")}`)
  if (systemRoots && mode !== "verify-full") throw new Error("sslrootcert=system needs sslmode=verify-full")
  if (systemRoots) params.delete("sslrootcert")
  params.set("sslmode", mode === "allow" ? "prefer" : mode)
  params.set("uselibpqcompat", "true")
  const { ssl } = new pg.Client({ connectionString: `${address}?${params.toString()}` })
  for (const name of SSL_PARAMETERS) params.delete(name)
  return {
    connectionString: `${address}?${params.toString()}`,
    ssl,
    tlsIsOptional: mode === "allow" || mode === "prefer",
    // The one startup parameter sent. PgBouncer tracks it, and refuses most others.
    fallback_application_name: "flyte-recorder",
    connectionTimeoutMillis: CONNECT_TIMEOUT_MILLIS,
    keepAlive: true,
    keepAliveInitialDelayMillis: KEEP_ALIVE_MILLIS
  }
}

/** `pg` gives up when the server declines TLS. Under `sslmode=prefer` libpq goes on in plain text, and so does this. */
class Client extends pg.Client {
  constructor(settings: Settings = {}) {
    super(settings)
    // An error also fails the statement that it hits. Without a listener it would end the process.
    this.on("error", () => {})
    if (!settings.tlsIsOptional) return
    const { connection } = this
    connection.once("connect", () => {
      const socket = connection.stream
      const negotiators = socket.listeners("data")
      socket.removeAllListeners("data").once("data", (answer: Buffer) => {
        if (answer.toString() !== "N") return negotiators.forEach((negotiate) => void negotiate.call(socket, answer))
        connection.attachListeners(socket)
        connection.emit("sslconnect")
      })
    })
  }
}

/** A backend that waits for a lock does not notice that its client left, so retries would use up the server's slots. */
const requestCancel = ({ host, port, processID, secretKey }: pg.Client, onDone: () => void) => {
  const request = Buffer.alloc(16)
  ;[request.length, CANCEL_REQUEST_CODE, processID, secretKey].forEach((word, i) => request.writeInt32BE(word, i * 4))
  const socket = host.startsWith("/") ? net.connect(`${host}/.s.PGSQL.${port}`) : net.connect(port, host)
  socket.on("error", () => {}).setTimeout(CONNECT_TIMEOUT_MILLIS, () => socket.destroy())
  socket.unref().on("close", onDone).write(request)
}

/**
 * sql-pg cancels by running `pg_cancel_backend` on the pool. A pooler makes up the process id, so that would miss the
 * statement or hit a stranger's. The protocol's own request is routed, and needs no free connection.
 */
const cancelByRequest = (pool: pg.Pool, open: ReadonlyMap<pg.Client, unknown>): pg.Pool => {
  const query = pool.query.bind(pool)
  return Object.assign(pool, {
    query: (statement: string, ...rest: [onDone: () => void]) => {
      if (!statement.startsWith("SELECT pg_cancel_backend(")) return query(statement, ...rest)
      const [onDone] = rest
      const client = [...open.keys()].find(({ processID }) => statement.endsWith(`(${processID})`))
      return client === undefined ? onDone() : requestCancel(client, onDone)
    }
  })
}

interface State {
  inUse: boolean
  lastError?: string
  deadline?: NodeJS.Timeout
}

/** A pool's open connections. */
type Connections = Map<pg.Client, State>

/** sql-pg returns every connection to the pool, in whatever state. This keeps the unfit ones out. */
const guard = (pool: pg.Pool, { stallMillis }: Limits, states: Connections): void => {
  // They lead to the same server, and trying each in turn would cost a failure apiece.
  const dropIdle = (reason: Error) =>
    states.forEach(({ inUse }, client) => void (inUse || client.connection.stream.destroy(reason)))

  const watchForStall = (client: pg.Client, millis: number) =>
    setTimeout(() => {
      // If it was this process that stood still, the answer is waiting to be read.
      const socket = client.connection.stream
      const verdict = setImmediate(() => {
        const reason = new Error(`The database sent nothing for ${millis / 1000} s`)
        dropIdle(reason)
        // Paused, so that the statement fails as an outage and not as a cancellation.
        socket.pause()
        requestCancel(client, () => socket.destroy(reason))
        setTimeout(() => socket.destroy(reason), CANCEL_GRACE_MILLIS)
      })
      socket.once("data", () => clearImmediate(verdict))
    }, millis)

  pool.on("error", () => {})
  pool.on("connect", (client) => {
    const state: State = { inUse: false }
    states.set(client, state)
    client.once("end", () => {
      clearTimeout(state.deadline)
      states.delete(client)
    })
    client.connection.stream.on("data", () => state.deadline?.refresh())
    client.connection.prependListener("errorMessage", ({ code }: pg.DatabaseError) => {
      if (state.lastError !== READ_ONLY_TRANSACTION) state.lastError = code
    })
  })
  pool.on("acquire", (client) => {
    const state = states.get(client)
    if (state === undefined) return
    state.inUse = true
    state.lastError = undefined
    if (stallMillis !== undefined) state.deadline = watchForStall(client, stallMillis)
  })
  pool.on("release", (_, client) => {
    const state = states.get(client)
    if (state === undefined) return
    clearTimeout(state.deadline)
    state.deadline = undefined
    const onStandby = state.lastError === READ_ONLY_TRANSACTION
    // A failed statement is reported just before the server says that it is ready again.
    const stillRunning = !client.readyForQuery && state.lastError === undefined
    if (onStandby) dropIdle(new Error("The server is read-only"))
    state.inUse = false
    if (onStandby || stillRunning || client.getTransactionStatus() !== "I") void client.end()
  })
}

/** Behind a pooler a session is shared with strangers, so nothing may be left on it. */
const prepareSession = async (client: pg.Client, { planLifeMillis, setUp }: Limits) => {
  if (!(await isDirect(client))) return
  if (setUp !== undefined) await client.query(setUp)
  keepPlans(client, planLifeMillis)
}

const makePool = (settings: Settings, limits: Limits, open: Connections = new Map()) =>
  PgClient.fromPool({
    acquire: Effect.gen(function* () {
      const pool = new pg.Pool({
        ...settings,
        Client,
        max: limits.size,
        idleTimeoutMillis: IDLE_TIMEOUT_MILLIS,
        verify: (client, done) => void prepareSession(client, limits).then(() => done(), done)
      })
      guard(pool, limits, open)
      yield* Effect.addFinalizer(() =>
        Effect.promise(() => pool.end()).pipe(
          Effect.interruptible,
          Effect.timeoutOption(CLOSE_TIMEOUT_MILLIS),
          Effect.andThen(() => open.forEach((_, client) => client.connection.stream.destroy()))
        )
      )
      return cancelByRequest(pool, open)
    })
  }).pipe(
    // Only `acquire` could fail, and it connects to nothing.
    Effect.orDie,
    Effect.provideServiceEffect(Reactivity.Reactivity, Reactivity.make)
  )

/** Connections to the Postgres server at a libpq URL. They open on first use, so the server need not be up yet. */
export const layer = (options: { readonly url: Redacted.Redacted }): Layer.Layer<Database, DatabaseSetupFailed> =>
  Layer.scoped(
    Database,
    Effect.gen(function* () {
      const settings = yield* Effect.try({
        try: () => parseUrl(Redacted.value(options.url)),
        catch: (cause) =>
          new DatabaseSetupFailed({
            message: `The database URL cannot be used: ${cause instanceof Error ? cause.message : "it is malformed"}`
          })
      })
      const writers: Connections = new Map()
      return {
        writer: yield* makePool(settings, WRITER, writers),
        reader: yield* makePool(settings, READER),
        maintenance: Effect.suspend(() => makePool(settings, MAINTENANCE)),
        listen: yield* Listener.make({
          newClient: () => new Client(settings),
          isOwn: (pid) => Iterable.some(writers.keys(), ({ processID }) => processID === pid)
        })
      }
    })
  )
