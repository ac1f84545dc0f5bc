import { describe, expect, it, vi } from "@effect/vitest"
import { Effect, Fiber, Layer, Context, Redacted, Schedule } from "effect"
import * as fs from "node:fs"
import { join } from "node:path"
import { inspect } from "node:util"
import { Database } from "../../src/layers/postgres/Database.js"
import * as Pools from "../../src/layers/postgres/Pools.js"
import * as Postgres from "../support/servers/Postgres.js"
import * as Process from "../support/servers/Process.js"
import * as Proxy from "../support/servers/Proxy.js"
import { freshDatabase } from "../support/servers/Shared.js"

const PASSWORD = "s3cret-word"

const connect = (url) => Effect.map(Layer.build(Pools.layer({ url: Redacted.make(url) })), Context.get(Database))

const proxied = Effect.gen(function* () {
  const url = yield* freshDatabase
  const proxy = yield* Proxy.start(Number(new URL(url).port))
  return { url, proxy, ...(yield* connect(proxy.through(url))) }
})

const backendOf = (sql) => Effect.map(sql`SELECT pg_backend_pid()`.values, ([[pid]]) => pid)
const fill = (sql) =>
  Effect.all(
    [1, 2, 3].map(() => sql`SELECT pg_sleep(0.1)`),
    { concurrency: "unbounded" }
  )
const failureOf = (effect) => Effect.map(Effect.flip(effect), ({ cause }) => cause.message)
const eventually = (assertion) => Effect.promise(() => vi.waitFor(assertion, { timeout: 30_000 }))

/** Waits until that many of our backends meet the condition. */
const backends = (url, count, condition = "true") =>
  Postgres.query(
    url,
    `SELECT FROM pg_stat_activity WHERE datname = current_database() AND application_name = 'flyte-recorder' AND ${condition}`
  ).pipe(
    Effect.repeat({ until: (rows) => rows.length === count, schedule: Schedule.spaced(20) }),
    Effect.timeout("4 seconds")
  )

describe.concurrent("the pools", () => {
  it.scopedLive("give up on a frozen connection and its idle siblings, time out a connect, and recover", () =>
    Effect.gen(function* () {
      const { proxy, writer } = yield* proxied
      yield* fill(writer)
      yield* proxy.freeze
      expect(yield* failureOf(backendOf(writer))).toBe("The database sent nothing for 5 s")
      expect(yield* failureOf(backendOf(writer))).toMatch(/timeout/)
      yield* proxy.thaw
      yield* backendOf(writer)
    })
  )

  it.scopedLive("let reads and maintenance outlast the writer's deadline, and a writer that hears bytes", () =>
    Effect.gen(function* () {
      const { writer, reader, maintenance } = yield* proxied
      const slow = (sql) => sql`SELECT 1 AS done FROM pg_sleep(6)`
      const pause = writer`SELECT 1 AS done FROM pg_sleep(3)`
      const talkative = writer.withTransaction(Effect.zipRight(pause, pause))
      const results = yield* Effect.all([slow(reader), slow(yield* maintenance), talkative], { concurrency: 3 })
      expect(results.flat()).toEqual([{ done: 1 }, { done: 1 }, { done: 1 }])
    })
  )

  it.scopedLive("leave no backend waiting for a lock after a stall", () =>
    Effect.gen(function* () {
      const { url, writer, maintenance } = yield* proxied
      const holder = yield* (yield* maintenance).reserve
      yield* holder.executeRaw("SELECT pg_advisory_lock(1)", [])
      expect(yield* failureOf(writer`SELECT pg_advisory_xact_lock(1)`)).toMatch(/sent nothing/)
      yield* backends(url, 0, "wait_event_type = 'Lock'")
    })
  )

  it.scopedLive("do not reuse a connection whose interrupted statement still hangs", () =>
    Effect.gen(function* () {
      const { proxy, reader } = yield* proxied
      const before = yield* backendOf(reader)
      yield* proxy.freeze
      yield* Effect.timeoutOption(backendOf(reader), 100)
      yield* proxy.thaw
      expect(yield* backendOf(reader)).not.toBe(before)
    })
  )

  it.scopedLive("survive the loss of idle and busy connections", () =>
    Effect.gen(function* () {
      const { url, proxy, writer } = yield* proxied
      yield* fill(writer)
      const busy = yield* Effect.fork(failureOf(writer`SELECT pg_sleep(4)`))
      yield* backends(url, 1, "state = 'active'")
      yield* proxy.cut
      expect(yield* Fiber.join(busy)).toMatch(/ECONNRESET/)
      yield* Effect.sleep(50)
      yield* fill(writer)
    })
  )

  it.scopedLive("keep a connection after an ordinary error, and drop all that reached a read-only server", () =>
    Effect.gen(function* () {
      const { url, writer } = yield* proxied
      const database = `ALTER DATABASE ${new URL(url).pathname.slice(1)}`
      const admin = new URL("postgres", url).href
      yield* Postgres.query(admin, `${database} SET default_transaction_read_only = on`)
      const before = yield* backendOf(writer)
      yield* Effect.flip(writer`SELECT 1 / ${0}::int`)
      expect(yield* backendOf(writer)).toBe(before)
      yield* fill(writer)
      yield* Postgres.query(admin, `${database} RESET default_transaction_read_only`)
      expect(yield* failureOf(writer`CREATE TABLE written ()`)).toMatch(/read-only/)
      yield* writer`CREATE TABLE written ()`
    })
  )
})

describe.concurrent("the listener", () => {
  it.scopedLive("shares one connection, reconnects after a cut and a freeze, and leaves with the last listener", () =>
    Effect.gen(function* () {
      const { url, proxy, listen } = yield* proxied
      const heard = []
      const notify = (payload) => Postgres.query(url, "SELECT pg_notify('Odd name', $1)", [payload])
      const hears = (...payloads) => eventually(() => expect(heard).toEqual(payloads))
      yield* Effect.gen(function* () {
        yield* listen("Odd name", (payload) => heard.push(payload))
        yield* listen("Odd name", () => {})
        yield* hears(undefined)
        yield* backends(url, 1)
        yield* notify("")
        yield* hears(undefined, "")
        yield* proxy.cut
        yield* hears(undefined, "", undefined)
        yield* proxy.freeze
        yield* Effect.sleep("10 seconds")
        yield* proxy.thaw
        yield* hears(undefined, "", undefined, undefined)
        yield* notify("back")
        yield* hears(undefined, "", undefined, undefined, "back")
      }).pipe(Effect.scoped)
      yield* backends(url, 0)
    })
  )
})

describe.concurrent("the URL", () => {
  it.scopedLive.each([
    { url: `host=127.0.0.1 password=${PASSWORD}`, cause: "expected postgres://" },
    { url: `postgres://me:1/${PASSWORD}@127.0.0.1/db`, cause: "percent-encoded" },
    { url: `postgres://me:${PASSWORD}@127.0.0.1:port/db`, cause: "Invalid URL" },
    { url: `postgres://me:${PASSWORD}@127.0.0.1/db?sslmode=yes`, cause: "sslmode must be one of" },
    { url: `postgres://me:${PASSWORD}@127.0.0.1/db?sslrootcert=/absent/ca.pem`, cause: "/absent/ca.pem" }
  ])("is refused without its password, naming the cause: $cause", ({ url, cause }) =>
    Effect.gen(function* () {
      const error = yield* Effect.flip(connect(url))
      expect(error.message).toContain(cause)
      expect(inspect(error)).not.toContain(PASSWORD)
    })
  )

  it.scopedLive("may name a server that is down", () =>
    Effect.gen(function* () {
      const { writer } = yield* connect(`postgres://me:${PASSWORD}@127.0.0.1:${yield* Process.freePort}/db`)
      const error = yield* Effect.flip(backendOf(writer))
      expect(error.cause.code).toBe("ECONNREFUSED")
      expect(inspect(error, { depth: null })).not.toContain(PASSWORD)
    })
  )

  it.scopedLive("gives sslmode the meaning it has in libpq", () =>
    Effect.gen(function* () {
      const server = yield* Postgres.start()
      const encrypted = (query, host = "127.0.0.1") =>
        connect(`postgres://postgres@${host}:${server.port}/postgres?${query}`).pipe(
          Effect.flatMap(({ reader }) => reader`SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()`),
          Effect.match({ onSuccess: ([{ ssl }]) => ssl, onFailure: ({ cause }) => cause.message }),
          Effect.scoped
        )
      expect(yield* encrypted("sslmode=prefer")).toBe(false)
      expect(yield* encrypted("sslmode=require")).toMatch(/does not support SSL/)

      const [{ data_directory: cwd }] = yield* Postgres.query(server.url, "SHOW data_directory")
      const request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1".split(" ")
      for (const name of ["server", "other"]) {
        yield* Process.run("openssl", [...request, "-keyout", `${name}.key`, "-out", `${name}.crt`], { cwd })
      }
      const { uid, gid } = fs.statSync(cwd)
      fs.chownSync(join(cwd, "server.key"), uid, gid)
      yield* Postgres.query(server.url, "ALTER SYSTEM SET ssl = on")
      yield* Effect.zipRight(server.stop, server.restart)

      const [right, wrong] = ["server", "other"].map((name) => `sslrootcert=${join(cwd, name)}.crt`)
      expect(yield* encrypted("")).toBe(true)
      expect(yield* encrypted("sslmode=disable")).toBe(false)
      expect(yield* encrypted("sslmode=require")).toBe(true)
      expect(yield* encrypted(`sslmode=verify-full&${right}`)).toBe(true)
      expect(yield* encrypted(`sslmode=verify-ca&${right}`, "localhost")).toBe(true)
      expect(yield* encrypted(`sslmode=verify-full&${right}`, "localhost")).toMatch(/does not match/)
      for (const query of [`sslmode=verify-full&${wrong}`, `sslmode=require&${wrong}`, "sslrootcert=system"]) {
        expect(yield* encrypted(query)).toMatch(/self.signed certificate/)
      }
    })
  )
})
