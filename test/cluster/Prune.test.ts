import { expect } from "@effect/vitest"
import { Deferred, Effect, Fiber, Layer, Redacted } from "effect"
import { Database } from "../../src/layers/postgres/Database.js"
import * as Pools from "../../src/layers/postgres/Pools.js"
import { old, pruneContract, pruneSuite, running } from "../contract/PruneContract.js"
import { eventually } from "../support/servers/Process.js"
import { freshDatabase } from "../support/servers/Shared.js"

const database = Layer.unwrapScoped(Effect.map(freshDatabase, (url) => Pools.layer({ url: Redacted.make(url) })))

const deleting = `from pg_locks where relation = 'task_specs'::regclass and mode = 'RowExclusiveLock'
  and pid in (select pid from pg_stat_activity where datname = current_database() and query like '%pg_locks%'
    and pid <> pg_backend_pid())`

/** Starts to prune one old run, and waits until the deletion of its spec is open. */
const whileDeletingSpec = (db, grace) =>
  Effect.gen(function* () {
    yield* db.record("old", "a0", old, "task")
    const [info] = yield* db.column("select encode(detailed_info, 'hex') from actions")
    const pruning = yield* Effect.fork(db.prune({ grace }))
    yield* eventually(Effect.filterOrFail(db.column(`select pid ${deleting}`), (pids) => pids.length > 0))
    const row = `insert into actions (project, domain, name, detailed_info) values ('p', 'd', 'x', '\\x${info}')`
    return { pruning, insertRow: db.column(row) }
  })

/** Keeps a transaction open after `statement`, and gives the effect that commits it. */
const holding = (statement) =>
  Effect.gen(function* () {
    const [begun, ended] = [yield* Deferred.make(), yield* Deferred.make()]
    const body = Effect.all([statement, Deferred.succeed(begun, 0), Deferred.await(ended)])
    const fiber = yield* Effect.fork((yield* Database).writer.withTransaction(body))
    yield* Deferred.await(begun)
    return Effect.zipRight(Deferred.succeed(ended, 0), Fiber.join(fiber))
  })

pruneSuite("pruning Postgres", database, (test) => {
  pruneContract(test)

  test("a run with a row that a writer holds is left whole, without waiting", function* (db) {
    yield* Effect.all([db.record("held", "a0", old), db.record("held", "n1", old), db.record("free", "a0", old)])
    const commit = yield* holding(db.column("select from actions where name = 'n1' for update"))
    expect(yield* db.prune()).toMatchObject({ runs: 1, changed: 1 })
    yield* commit
    expect(yield* db.rows).toEqual(["held/a0", "held/n1"])
  })

  test("a row whose writer passed the spec before its deletion never lacks it", function* (db) {
    const { insertRow, pruning } = yield* whileDeletingSpec(db, "1 second")
    yield* insertRow
    expect(yield* db.dangling).toEqual([])
    expect(yield* Fiber.join(pruning)).toMatchObject({ runs: 1, specs: 0 })
    expect(yield* db.dangling).toEqual([])
  })

  test("a writer whose transaction outlasts the grace is waited for", function* (db) {
    const { insertRow, pruning } = yield* whileDeletingSpec(db, "1 second")
    yield* Effect.flatMap(holding(insertRow), Effect.delay("1500 millis"))
    yield* Fiber.join(pruning)
    expect([yield* db.count("actions"), yield* db.dangling]).toEqual([1, []])
  })

  test("a writer that needs a spec which is being deleted is let through", function* (db) {
    const { pruning } = yield* whileDeletingSpec(db, "1 hour")
    yield* db.record("new", "a0", running, "task")
    yield* Fiber.interrupt(pruning)
    expect([yield* db.rows, yield* db.dangling]).toEqual([["new/a0"], []])
  })

  test("a prune that dies while it deletes specs loses none", function* (db) {
    const { insertRow, pruning } = yield* whileDeletingSpec(db, "1 hour")
    yield* insertRow
    yield* eventually(
      Effect.filterOrFail(db.column(`select pg_terminate_backend(pid) ${deleting}`), ([ended]) => ended)
    )
    expect((yield* Fiber.await(pruning))._tag).toBe("Failure")
    expect(yield* db.dangling).toEqual([])
  })

  test("beside writers that reuse the pruned specs, every write is kept and no row ever lacks its spec", function* (db) {
    const numbers = Array.from({ length: 300 }, (_, index) => index)
    yield* Effect.forEach(numbers, (n) => db.record(`old${n}`, "a0", old, `task${n}`), { concurrency: 50 })
    const write = (n) =>
      Effect.gen(function* () {
        yield* db.record(`new${n}`, "a0", running, `task${n}`)
        expect(yield* db.dangling).toEqual([])
      })
    const writing = yield* Effect.fork(Effect.forEach(numbers.slice(0, 200), write, { concurrency: 2 }))
    yield* Effect.repeat(db.prune(), { until: () => writing.unsafePoll() !== null })
    yield* Effect.zipRight(Fiber.join(writing), db.prune())
    expect([yield* db.count("actions"), yield* db.count("task_specs"), yield* db.dangling]).toEqual([200, 200, []])
  })
})
