import { afterAll, expect, it, onTestFinished, vi } from "@effect/vitest"
import { Effect, Logger, Schedule } from "effect"
import { spawn } from "node:child_process"
import { once } from "node:events"
import fs from "node:fs"
import { tmpdir } from "node:os"
import { join } from "node:path"
import * as Embedded from "../../../src/layers/embedded/Embedded.js"
import * as Upkeep from "../../../src/layers/embedded/Upkeep.js"
import { Database } from "../../../src/layers/postgres/Database.js"

const root = fs.mkdtempSync(join(tmpdir(), "embedded-"))
afterAll(() => fs.rmSync(root, { recursive: true }))

/** Shared, since creating a database takes seconds. Whichever test comes first creates it. */
const dataDir = join(root, "data")

const using = (dataDir, use) =>
  Effect.flatMap(Database, ({ writer }) => use(writer)).pipe(Effect.provide(Embedded.layer({ dataDir })))

const refusal = (dataDir) => Effect.runPromise(Effect.flip(using(dataDir, () => Effect.void))).then((e) => e.message)

const startWriter = (count) => {
  const child = spawn(process.execPath, ["--import", "tsx", join(import.meta.dirname, "writer.ts"), dataDir, count])
  const writer = { child, output: "", errors: "", closed: once(child, "close") }
  child.stdout.on("data", (chunk) => (writer.output += chunk))
  child.stderr.on("data", (chunk) => (writer.errors += chunk))
  onTestFinished(() => void child.kill("SIGKILL"))
  return writer
}

const until = (condition) => vi.waitUntil(condition, { timeout: 100_000, interval: 2 })

it("recovers from a kill during the first start, and exits cleanly and quietly", { timeout: 180_000 }, async () => {
  const first = startWriter("Infinity")
  await until(() => fs.existsSync(join(dataDir, "pgdata", "PG_VERSION")))
  first.child.kill("SIGKILL")
  await first.closed
  expect(fs.readdirSync(dataDir)).toContain("initializing")

  const second = startWriter("2")
  expect([await second.closed, second.output, second.errors]).toEqual([[0, null], "1\n2\n", ""])
  expect(fs.statSync(dataDir).mode & 0o777).toBe(0o700)
  // Bytes 16 to 19 of the control file hold the cluster's state, and 1 is "shut down".
  expect(fs.readFileSync(join(dataDir, "pgdata/global/pg_control")).readInt32LE(16)).toBe(1)
})

it("refuses a second process by name, and keeps every acknowledged write when the first is killed", async () => {
  const writer = startWriter("Infinity")
  await until(() => writer.output.length > 500)
  expect(await refusal(dataDir)).toContain(
    `${dataDir}: another flyte-recorder is using it (process ${writer.child.pid})`
  )
  writer.child.kill("SIGKILL")
  await writer.closed

  const stored = await Effect.runPromise(using(dataDir, (sql) => sql`SELECT n FROM numbers`.values))
  expect(stored.flat()).toEqual(expect.arrayContaining(writer.output.trim().split("\n").map(Number)))
})

it.effect("syncs the WAL at each commit, and data files and directories at a checkpoint", () =>
  using(dataDir, (sql) =>
    Effect.gen(function* () {
      const { fsyncSync } = fs
      let synced = []
      const spy = vi.spyOn(fs, "fsyncSync").mockImplementation((descriptor) => {
        synced.push(fs.fstatSync(descriptor).ino)
        fsyncSync(descriptor)
      })
      onTestFinished(() => spy.mockRestore())
      const inode = (...path) => fs.statSync(join(dataDir, "pgdata", ...path)).ino

      yield* sql`CREATE TABLE durable (n int)`
      for (let n = 0; n < 5; n++) {
        synced = []
        yield* sql`INSERT INTO durable VALUES (${n})`
        const [[segment]] = yield* sql`SELECT pg_walfile_name(pg_current_wal_lsn())`.values
        expect(synced).toContain(inode("pg_wal", segment))
      }
      yield* sql`CHECKPOINT`
      const [[table]] = yield* sql`SELECT pg_relation_filepath('durable')`.values
      expect(synced).toEqual(expect.arrayContaining([inode(table), inode("pg_xact"), inode("global/pg_control")]))
    })
  )
)

it.live("fails statements while the disk is full, and recovers once it is not", () =>
  using(dataDir, (sql) =>
    Effect.gen(function* () {
      yield* sql`CREATE TABLE survivors AS SELECT 1 AS n`
      const spy = vi.spyOn(fs, "fsyncSync").mockImplementation(() => {
        throw Object.assign(new Error("full"), { code: "ENOSPC" })
      })
      onTestFinished(() => spy.mockRestore())
      const error = yield* Effect.flip(sql`INSERT INTO survivors VALUES (2)`)
      expect(error.cause.message).toContain("No space left on device")
      yield* Effect.flip(sql`INSERT INTO survivors VALUES (3)`)
      const callsBeforeRestart = spy.mock.calls.length
      yield* Effect.promise(() => until(() => spy.mock.calls.length > callsBeforeRestart))
      spy.mockRestore()

      yield* Effect.retry(sql`INSERT INTO survivors VALUES (4)`, Schedule.spaced(50))
      expect(yield* sql`SELECT n FROM survivors WHERE n <> 2`.values).toEqual([[1], [4]])
    })
  ).pipe(Effect.provide(Logger.remove(Logger.defaultLogger)))
)

it.effect("keeps the WAL bounded under writes", () =>
  using(dataDir, (sql) =>
    Effect.gen(function* () {
      for (let round = 0; round < 8; round++) {
        yield* sql`SELECT pg_logical_emit_message(true, 'filler', repeat('x', 1000000)) FROM generate_series(1, 34)`
        yield* Upkeep.runOnce(sql)
      }
      const [[megabytes]] = yield* sql`SELECT (sum(size) / 1e6)::int FROM pg_ls_waldir()`.values
      expect(megabytes).toBeLessThan(150)
    })
  )
)

it("refuses a file, and a path that cannot be created", async () => {
  const file = join(root, "file")
  fs.writeFileSync(file, "")
  expect(await refusal(file)).toBe(`Cannot use the data directory ${file}: it is not a directory`)
  expect(await refusal(join(file, "below"))).toMatch(/^Cannot use the data directory .*below: ENOTDIR/)
})

it.each([
  { entry: "notes", reason: 'it holds other things, such as "notes"' },
  { entry: "pgdata", reason: "pgdata is damaged" }
])("refuses a folder that holds $entry of unknown origin, and leaves that alone", async ({ entry, reason }) => {
  const folder = fs.mkdtempSync(join(root, "used-"))
  fs.mkdirSync(join(folder, entry, "kept"), { recursive: true })
  expect(await refusal(folder)).toContain(reason)
  expect(fs.readdirSync(join(folder, entry))).toEqual(["kept"])
})
