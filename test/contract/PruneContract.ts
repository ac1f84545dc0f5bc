import { describe, expect, it } from "@effect/vitest"
import { Effect, Layer } from "effect"
import { Database } from "../../src/layers/postgres/Database.js"
import * as PostgresRepository from "../../src/layers/postgres/PostgresRepository.js"
import { prune } from "../../src/layers/postgres/Prune.js"
import * as LocalRunService from "../../src/services/LocalRunService.js"
import { RunService } from "../../src/services/RunService.js"
import { actionEvent, actionId, epoch, taskRecord } from "../support/Records.js"

const day = 86_400_000
const cutoff = epoch + 10 * day
export const old = { phase: "SUCCEEDED", startedAt: epoch, endedAt: epoch + day }
export const running = { phase: "RUNNING", startedAt: epoch }

const world = Effect.gen(function* () {
  const [runs, { writer }] = [yield* RunService, yield* Database]
  const column = (text) => Effect.map(writer.unsafe(text).values, (rows) => rows.flat())
  yield* column("truncate actions, action_events, task_specs, flyte_recorder_origins, flyte_recorder_pruned_specs")
  return {
    runs,
    column,
    record: (run, name, status, task = run, rest = {}) =>
      runs.record(taskRecord(actionId(name, run), { status, ...rest }, task)),
    /** Copies the root of a run into children, each with an event. */
    fanOut: (run, count) =>
      column(`with made as (
        insert into actions (project, domain, run_name, name, parent_action_name, phase, ended_at, detailed_info)
        select project, domain, run_name, 'n' || i, 'a0', phase, ended_at, detailed_info
        from actions, generate_series(1, ${count}) i where run_name = '${run}' and name = 'a0' returning *)
        insert into action_events (project, domain, run_name, name, attempt, phase, version)
        select project, domain, run_name, name, 1, 5, 0 from made`),
    rows: column("select run_name || '/' || name from actions order by 1"),
    count: (table) => Effect.map(column(`select count(*)::int from ${table}`), ([count]) => count),
    dangling: column(`select name from actions where not exists (
      select from task_specs where digest = convert_from(substring(detailed_info from 3 for 44), 'UTF8'))`),
    prune: (options = {}) => prune({ cutoff, dryRun: false, grace: "20 millis", ...options })
  }
})

/** Runs `body` with a function that declares tests on an emptied database. */
export const pruneSuite = (name, database, body) =>
  describe(name, () =>
    it.layer(LocalRunService.layer.pipe(Layer.provide(PostgresRepository.layer), Layer.provideMerge(database)), {
      excludeTestServices: true,
      timeout: "60 seconds"
    })((it) =>
      body((title, test) =>
        it.scoped(title, () => Effect.flatMap(world, (tools) => Effect.gen(() => test(tools))), 60_000)
      )
    )
  )

export const pruneContract = (test) => {
  test("only whole finished runs go, and a dry run counts them and changes nothing", function* (db) {
    const origin = { source: "cluster", name: "object", uid: "uid" }
    yield* db.record("old", "a0", running, "old", { origin })
    yield* db.runs.update({ id: actionId("a0", "old"), status: old })
    yield* db.record("old", "n1", { ...old, phase: "ABORTED" }, "shared")
    yield* db.record("live", "a0", old, "shared")
    yield* db.record("live", "n1", running, "live", { origin })
    yield* db.record("recent", "a0", old)
    yield* db.record("recent", "n1", { ...old, endedAt: cutoff })
    yield* db.record("rootless", "n1", old)
    const events = [actionId("a0", "old"), actionId("lost", "old"), actionId("a0", "live")]
    yield* db.runs.recordEvents(events.map((id) => actionEvent(id, "SUCCEEDED")))
    const report = { runs: 1, actions: 2, events: 2, specs: 1, changed: 0, specsPostponed: false }

    expect(yield* db.prune({ dryRun: true })).toEqual(report)
    expect(yield* Effect.forEach(["actions", "action_events", "task_specs"], db.count)).toEqual([7, 3, 5])

    expect(yield* db.prune()).toEqual(report)
    expect(yield* db.rows).toEqual(["live/a0", "live/n1", "recent/a0", "recent/n1", "rootless/n1"])
    expect(yield* db.column("select run_name from action_events")).toEqual(["live"])
    expect(yield* db.column("select run_name from flyte_recorder_origins")).toEqual(["live"])
    expect([yield* db.count("task_specs"), yield* db.dangling]).toEqual([4, []])
  })

  test("a large run goes in small steps with its root last, so an interrupted prune resumes", function* (db) {
    yield* db.record("big", "a0", old)
    yield* db.fanOut("big", 2500)
    yield* Effect.exit(db.prune({ onProgress: () => Effect.interrupt }))
    expect(yield* db.rows).toHaveLength(1501)
    expect(yield* db.rows).toContain("big/a0")
    const totals = []
    yield* db.prune({ onProgress: ({ actions, events }) => Effect.sync(() => totals.push(actions + events)) })
    expect(totals).toEqual([1000, 1500, 2500, 3500, 4000, 4001])
    expect(yield* Effect.forEach(["actions", "action_events", "task_specs"], db.count)).toEqual([0, 0, 0])
  })

  test("runs that gain or reopen an action after they were found are left whole", function* (db) {
    for (const run of ["first", "gains", "large", "plain"]) yield* db.record(run, "a0", old)
    yield* db.record("reopens", "a0", { ...old, phase: "FAILED" })
    yield* Effect.all([db.fanOut("first", 600), db.fanOut("large", 600)])
    const write = yield* Effect.once(
      Effect.all([
        db.record("gains", "new", running),
        db.record("large", "new", { ...old, endedAt: cutoff }),
        db.runs.update({ id: actionId("a0", "reopens"), status: { phase: "QUEUED", attempts: 2 } })
      ]).pipe(Effect.orDie)
    )
    expect(yield* db.prune({ onProgress: () => write })).toMatchObject({ runs: 2, changed: 3, specs: 2 })
    const counts = yield* db.column("select run_name || count(*) from actions group by run_name order by 1")
    expect([counts, yield* db.dangling]).toEqual([["gains2", "large602", "reopens1"], []])
  })

  test("a large run that gains an action midway keeps its root and all that is left", function* (db) {
    yield* db.record("big", "a0", old)
    yield* db.fanOut("big", 2500)
    const onProgress = () => Effect.orDie(db.record("big", "b", running))
    expect(yield* db.prune({ onProgress })).toMatchObject({ runs: 0, actions: 1000, changed: 1, specs: 0 })
    expect(yield* db.count("actions")).toBe(1502)
  })

  test("more runs than a page holds are all found", function* (db) {
    yield* db.column(`insert into actions (project, domain, run_name, name, phase, ended_at)
      select 'p' || i % 3, 'd', 'r' || i, 'a0', 4 + i % 2, '2026-01-02' from generate_series(1, 6000) i`)
    expect(yield* db.prune()).toMatchObject({ runs: 3000, actions: 3000 })
    expect(yield* db.count("actions where phase = 4")).toBe(3000)
  })

  test("a spec stays when its digest is not the first field of the row's RunInfo", function* (db) {
    yield* db.record("live", "a0", running)
    yield* db.column("update actions set detailed_info = '\\x1a0178'::bytea || detailed_info")
    expect(yield* db.prune()).toMatchObject({ specs: 0 })
  })

  test("the next prune restores a spec whose row came very late, and drops copies after a day", function* (db) {
    yield* Effect.all([db.record("late", "a0", old), db.record("gone", "a0", old)])
    const [info] = yield* db.column("select encode(detailed_info, 'hex') from actions where run_name = 'late'")
    yield* db.prune()
    yield* db.column(`insert into actions (project, domain, name, detailed_info) values ('p', 'd', 'x', '\\x${info}')`)
    expect(yield* db.dangling).toEqual(["x"])
    yield* db.column("update flyte_recorder_pruned_specs set pruned_at = now() - interval '25 hours'")
    yield* db.prune()
    expect([yield* db.dangling, yield* db.count("flyte_recorder_pruned_specs")]).toEqual([[], 0])
  })
}
