// Counts the rows that Postgres visits, which shows a bad plan where a clock would only suggest one.
import { describe, expect, it } from "@effect/vitest"
import { Effect, Layer, Redacted, Stream } from "effect"
import * as Pools from "../../src/layers/postgres/Pools.js"
import * as PostgresRepository from "../../src/layers/postgres/PostgresRepository.js"
import * as LocalRunService from "../../src/services/LocalRunService.js"
import { RunService } from "../../src/services/RunService.js"
import { actionId, taskRecord } from "../support/Records.js"
import { query } from "../support/servers/Postgres.js"
import { eventually } from "../support/servers/Process.js"
import { freshDatabase } from "../support/servers/Shared.js"

const { domain, project, run } = actionId()
const largeRunSize = 10_000

const insert = (count, runName, name, parent) => `
  insert into actions (project, domain, run_name, name, parent_action_name, action_spec)
  select '${project}', '${domain}', ${runName}, ${name}, ${parent}, convert_to(repeat('x', 500), 'UTF8')
  from generate_series(1, ${count}) n order by md5(n::text)`
const largeRun = insert(largeRunSize, `'${run}'`, "'n' || n", "'a0'")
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
  "Flyte's too": ["", ", created_at, name"].map((more) => `create index on actions (project, domain, run_name${more})`)
}

const withService = (url, use) =>
  Effect.flatMap(RunService, use).pipe(
    Effect.provide(
      LocalRunService.layer.pipe(
        Layer.provide(PostgresRepository.layer),
        Layer.provide(Pools.layer({ url: Redacted.make(url) }))
      )
    )
  )

/** A session's counts are complete once it has ended. */
const rowsVisited = (url) =>
  Effect.gen(function* () {
    const others = "select from pg_stat_activity where datname = current_database() and pid <> pg_backend_pid()"
    yield* eventually(Effect.map(query(url, others), (sessions) => expect(sessions).toEqual([])))
    const [{ rows }] = yield* query(
      url,
      `select seq_tup_read + (select sum(idx_tup_read) from pg_stat_user_indexes i where i.relid = t.relid) as rows
       from pg_stat_user_tables t where relname = 'actions'`
    )
    return Number(rows)
  })

/** Every use of a key, for one action and for several. */
const useKeys = (runs) =>
  Effect.gen(function* () {
    const origin = { source: "cluster", name: "object", uid: "uid" }
    const failed = { phase: "FAILED", error: { kind: "USER", message: "boom" } }
    for (const names of [["a0"], ["n1", "n2", "m1", "m2"]]) {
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

describe.each(Object.keys(indexes))("with %s, finding an action does not scan its run", (kind) => {
  it.scopedLive.each(Object.keys(histories))("%s", (history) =>
    Effect.gen(function* () {
      const url = yield* freshDatabase
      yield* withService(url, () => Effect.void)
      const statements = ["alter table actions set (autovacuum_enabled = off)", ...indexes[kind], ...histories[history]]
      for (const statement of statements) yield* query(url, statement)
      const before = yield* rowsVisited(url)
      yield* withService(url, useKeys)
      const visited = (yield* rowsVisited(url)) - before
      expect(visited).toBeGreaterThan(0)
      expect(visited).toBeLessThan(largeRunSize / 20)
    })
  )
})
