// Counts the rows that Postgres visits, which shows a bad plan where a clock would only suggest one.
import { describe, expect, it } from "@effect/vitest"
import { Effect, Layer, Redacted, Stream } from "effect"
import * as Pools from "../../src/layers/postgres/Pools.js"
import * as PostgresRepository from "../../src/layers/postgres/PostgresRepository.js"
import { prune } from "../../src/layers/postgres/Prune.js"
import * as LocalRunService from "../../src/services/LocalRunService.js"
import { RunService } from "../../src/services/RunService.js"
import { actionId, taskRecord } from "../support/Records.js"
import { query } from "../support/servers/Postgres.js"
import { eventually } from "../support/servers/Process.js"
import { freshDatabase } from "../support/servers/Shared.js"

const { domain, project, run } = actionId()
const largeRunSize = 10_000

const insert = (count, runName, name, parent) => `
  insert into actions (project, domain, run_name, name, parent_action_name, phase, created_at, ended_at, action_spec)
  select '${project}', '${domain}', ${runName}, ${name}, ${parent}, 5 + (n % 50 = 0)::int, clock_timestamp(), now(),
    convert_to(repeat('x', 500), 'UTF8')
  from generate_series(1, ${count}) n order by md5(n::text)`
const largeRun = insert(largeRunSize, `'${run}'`, "'c' || n", "'a0'")
const runsOfOne = insert(10_000, "'r' || n", "'a0'", "null")
const runsOfTen = insert(10_000, "'r' || n / 10", "'n' || n", "'a0'")

const histories = {
  "a large run alone": [largeRun, "vacuum analyze"],
  "a large run among runs of one": [runsOfOne, largeRun, "vacuum analyze"],
  "a large run since runs of one were analysed": [runsOfOne, "vacuum analyze", largeRun],
  "a large run since runs of ten were analysed": [runsOfTen, "vacuum analyze", largeRun],
  "a large run since the empty table was analysed": ["vacuum analyze", largeRun],
  "a large run that was never analysed": [largeRun]
}

const indexes = {
  "our indexes": [],
  "Flyte's too": [
    "project, domain, run_name",
    "project, domain, run_name, created_at, name",
    "phase",
    "created_at"
  ].map((columns) => `create index on actions (${columns})`)
}

const withService = (url, use) =>
  Effect.flatMap(RunService, use).pipe(
    Effect.provide(
      LocalRunService.layer.pipe(
        Layer.provide(PostgresRepository.layer),
        Layer.provideMerge(Pools.layer({ url: Redacted.make(url) }))
      )
    )
  )

/** From Postgres 15 on, a session's counts are complete once it has ended. */
const rowsVisitedSoFar = (url, table) =>
  Effect.gen(function* () {
    const others = "select from pg_stat_activity where datname = current_database() and pid <> pg_backend_pid()"
    yield* eventually(Effect.map(query(url, others), (sessions) => expect(sessions).toEqual([])))
    const [{ rows }] = yield* query(
      url,
      `select seq_tup_read + (select sum(idx_tup_read) from pg_stat_user_indexes i where i.relid = t.relid) as rows
       from pg_stat_user_tables t where relname = '${table}'`
    )
    return Number(rows)
  })

/** The rows of a table that `use` visits, once the database has had these statements. */
const rowsVisited = (statements, use, table = "actions") =>
  Effect.gen(function* () {
    const url = yield* freshDatabase
    yield* withService(url, () => Effect.void)
    yield* query(url, `alter table ${table} set (autovacuum_enabled = off)`)
    for (const statement of statements) yield* query(url, statement)
    const before = yield* rowsVisitedSoFar(url, table)
    yield* withService(url, use)
    const visited = (yield* rowsVisitedSoFar(url, table)) - before
    expect(visited).toBeGreaterThan(0)
    return visited
  })

/** Every use of a key, for one action and for several. */
const useKeys = (runs) =>
  Effect.gen(function* () {
    const origin = { source: "cluster", name: "object", uid: "uid" }
    const failed = { phase: "FAILED", error: { kind: "USER", message: "boom" } }
    for (const names of [["a0"], ["b1", "b2", "d1", "d2"]]) {
      const ids = names.map((name) => actionId(name))
      const together = (call) => Effect.forEach(ids, call, { concurrency: "unbounded" })
      yield* together((id) => runs.record(taskRecord(id, { origin, parent: id.name === "a0" ? undefined : "a0" })))
      yield* together((id) => runs.update({ id, status: { phase: "RUNNING" } }))
      expect((yield* runs.listOpen(origin.source)).length).toBe(ids.length)
      yield* together((id) => runs.update({ id, status: failed }))
      expect((yield* runs.check(ids)).map(({ phase }) => phase)).toEqual(ids.map(() => "FAILED"))
      yield* together(runs.get)
      yield* together((id) => Stream.runDrain(runs.watch(id)))
    }
    yield* runs.getRun({ project, domain, run })
  })

const listPages = (runs) =>
  Effect.gen(function* () {
    const inProject = Object.entries({ project, domain }).map(([field, value]) => ({
      field,
      function: "EQUAL",
      values: [value]
    }))
    for (const of of [{ project, domain, run }, "runs"]) {
      for (const sort of [[], ...[true, false].map((descending) => [{ field: "created_at", descending }])]) {
        const list = { of, sort, filters: of === "runs" ? inProject : [] }
        const { token } = yield* runs.list(list)
        expect((yield* runs.list({ ...list, token })).actions).toHaveLength(50)
      }
    }
  })

const root = insert(1, `'${run}'`, "'a0'", "null")
const pruning = (actions) => () =>
  Effect.map(prune({ cutoff: Date.now() + 60_000, dryRun: false, grace: 0 }), (report) =>
    expect(report.actions).toBe(actions)
  )

describe.each(Object.keys(indexes))("with %s", (kind) => {
  it.scopedLive.each(Object.keys(histories))("finding an action does not scan its run: %s", (history) =>
    Effect.map(rowsVisited([...indexes[kind], ...histories[history]], useKeys), (rows) =>
      expect(rows).toBeLessThan(largeRunSize / 20)
    )
  )

  it.scopedLive("a page visits few more rows than it shows", () =>
    Effect.map(rowsVisited([...indexes[kind], runsOfOne, largeRun, "vacuum analyze"], listPages), (rows) =>
      expect(rows).toBeLessThan(largeRunSize / 2)
    )
  )

  it.scopedLive("pruning a large run visits each row a few times, and not once for each batch", () =>
    Effect.gen(function* () {
      const size = 3 * largeRunSize
      const statements = [...indexes[kind], root, insert(size, `'${run}'`, "'c' || n", "'a0'")]
      expect(yield* rowsVisited(statements, pruning(size + 1))).toBeLessThan(10 * size)
    })
  )
})

it.scopedLive("pruning does not visit the origin notes of live runs", () =>
  Effect.gen(function* () {
    const notes = 10_000
    const ofLiveRuns = `insert into flyte_recorder_origins (source, project, domain, run_name, name, object_name, object_uid)
      select 'cluster', '${project}', '${domain}', 'live' || n, 'a0', 'object', 'uid' from generate_series(1, ${notes}) n`
    const statements = [insert(2_000, "'r' || n", "'a0'", "null"), ofLiveRuns]
    // One pass finds the sources.
    expect(yield* rowsVisited(statements, pruning(2_000), "flyte_recorder_origins")).toBeLessThan(2 * notes)
  })
)
