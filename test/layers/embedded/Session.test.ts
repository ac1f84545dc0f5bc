import { expect, layer } from "@effect/vitest"
import { Deferred, Effect, Exit, Fiber, Option, TestClock } from "effect"
import * as Embedded from "../../../src/layers/embedded/Embedded.js"
import * as Upkeep from "../../../src/layers/embedded/Upkeep.js"
import { Database } from "../../../src/layers/postgres/Database.js"

const client = Effect.map(Database, ({ writer }) => writer)

layer(Embedded.layerInMemory, { timeout: "2 minutes" })("the embedded session", (it) => {
  it.effect("gives each of many concurrent statements its own answer, errors among them", () =>
    Effect.gen(function* () {
      const sql = yield* client
      const numbers = Array.from({ length: 100 }, (_, n) => n)
      const answers = yield* Effect.forEach(
        numbers,
        (n) =>
          sql
            .unsafe("SELECT $1::bytea, 1 / $2::int", [Buffer.alloc(200_000, n), n % 3])
            .values.pipe(
              Effect.match({ onSuccess: ([[bytes]]) => bytes.at(-1), onFailure: (error) => error.cause.code })
            ),
        { concurrency: "unbounded" }
      )
      expect(answers).toEqual(numbers.map((n) => (n % 3 === 0 ? "22012" : n)))
    })
  )

  it.effect("keeps other fibers out of a transaction, and rolls it back on interruption", () =>
    Effect.gen(function* () {
      const sql = yield* client
      yield* sql`CREATE TABLE turns (who text)`
      const inside = yield* Deferred.make()
      const transaction = yield* sql`INSERT INTO turns VALUES ('inside')`.pipe(
        Effect.zipRight(Deferred.succeed(inside, undefined)),
        Effect.zipRight(Effect.forever(sql`SELECT 1`)),
        sql.withTransaction,
        Effect.fork
      )
      yield* inside
      const outsider = yield* Effect.fork(sql`INSERT INTO turns VALUES ('outside')`)
      const impatient = yield* Effect.fork(sql`INSERT INTO turns VALUES ('impatient')`)
      yield* Effect.promise(() => new Promise((resolve) => setTimeout(resolve, 50)))
      expect(yield* Fiber.poll(outsider)).toEqual(Option.none())
      expect(Exit.isInterrupted(yield* Fiber.interrupt(impatient))).toBe(true)
      // The test clock stands still, so a wait for sql-pg's cancel would never end.
      yield* Fiber.interrupt(transaction)
      yield* Fiber.join(outsider)
      expect(yield* sql`SELECT who FROM turns`).toEqual([{ who: "outside" }])
    })
  )

  it.effect("serves others while one fiber sends statements without pause", () =>
    Effect.gen(function* () {
      const sql = yield* client
      for (let round = 0; round < 20; round++) {
        const busy = yield* Effect.fork(Effect.forever(sql`SELECT 1`))
        yield* sql`SELECT 1`
        expect(yield* sql`SELECT ${round}::int AS round`).toEqual([{ round }])
        yield* Fiber.interrupt(busy)
      }
    })
  )

  it.effect("vacuums and analyzes a changing table, so that it stops growing", () =>
    Effect.gen(function* () {
      const sql = yield* client
      yield* sql`CREATE TABLE churn AS SELECT n FROM generate_series(1, 5000) n`
      const sizes = []
      for (let round = 0; round < 6; round++) {
        yield* sql`UPDATE churn SET n = n + 1`
        yield* Upkeep.runOnce(sql)
        sizes.push((yield* sql`SELECT pg_relation_size('churn')::int`.values)[0][0])
      }
      expect(sizes.at(-1)).toBeLessThan(sizes[0] * 1.2)
      expect(yield* sql`SELECT reltuples FROM pg_class WHERE relname = 'churn'`).toEqual([{ reltuples: 5000 }])
    })
  )

  it.effect("does its upkeep unasked", () =>
    Effect.gen(function* () {
      const sql = yield* client
      yield* sql`CREATE TABLE fresh AS SELECT n FROM generate_series(1, 5000) n`
      const statistics = yield* TestClock.adjust(Upkeep.INTERVAL).pipe(
        Effect.zipRight(sql`SELECT attname FROM pg_stats WHERE tablename = 'fresh'`),
        Effect.repeat({ until: (rows) => rows.length > 0, times: 50 })
      )
      expect(statistics).toEqual([{ attname: "n" }])
    })
  )
})
