/** What runs beside the real Flyte showed (test/peer), with plain SQL or the stand-in playing Flyte's part. */
import { create, fromJson, toBinary } from "@bufbuild/protobuf"
import { describe, expect, it } from "@effect/vitest"
import { Array, Effect } from "effect"
import { actionKey } from "../../src/domain/ActionId.js"
import { RunSpecSchema, TaskSpecSchema } from "../../src/domain/Flyte.js"
import { RunInfoSchema } from "../../src/domain/idl/flyteidl2/workflow/run_info_pb.js"
import { phaseNumber, phaseOf } from "../../src/domain/Phase.js"
import { storedSpec } from "../../src/domain/SpecDigest.js"
import * as ConnectClient from "../../src/layers/connect/ConnectClient.js"
import * as StockServer from "../../src/layers/connect/StockServer.js"
import { conditionAction, taskAction } from "../../src/layers/memory/TaskActionBuilder.js"
import { goldenSpecs } from "../peer/Specs.js"
import * as Recorder from "../support/Recorder.js"
import { actionId, taskRecord } from "../support/Records.js"
import { query } from "../support/servers/Postgres.js"
import { eventually } from "../support/servers/Process.js"
import { freshDatabase, freshNamespace } from "../support/servers/Shared.js"
import * as StockFlyte from "../support/StockFlyte.js"
import { pass, scenario } from "../support/Watching.js"

const soon = (read, expected) =>
  eventually(
    Effect.flatMap(read, (value) =>
      Effect.try({ try: () => expect(value).toMatchObject(expected), catch: (error) => error })
    ),
    "30 seconds"
  )
const child = (name, phase, rest = {}) => taskAction({ name, phase, parent: "a0", ...rest })

const setUp = Effect.gen(function* () {
  const [database, { kubeconfig, namespace, taskActions }] = [yield* freshDatabase, yield* freshNamespace]
  const flags = ["--database-url", database, "--namespace", namespace, "--kubeconfig", kubeconfig]
  yield* Recorder.run(["migrate", "--database-url", database])
  return {
    database,
    taskActions,
    audit: (...more) => Recorder.run(["audit", ...flags, "--settle", "10ms", ...more]),
    serve: Effect.flatMap(Recorder.start(["serve", ...flags, "--sweep-interval", "200ms"]), ConnectClient.make),
    /** Flyte's insert. */
    insert: (name, columns = {}) => {
      const row = {
        project: "flytesnacks",
        domain: "development",
        run_name: "run1",
        name,
        attempts: 1,
        action_type: 1,
        ...columns
      }
      const places = Object.keys(row).map((_, index) => `$${index + 1}`)
      return query(database, `insert into actions (${Object.keys(row)}) values (${places})`, Object.values(row))
    },
    /** Flyte's promotion: it overwrites the attempts and the cache status, reopens a failure, and keeps the end time. */
    promote: (name) =>
      query(
        database,
        "update actions set phase = 4, attempts = 0, cache_status = 0 where name = $1 and (phase <= 4 or phase in (6, 8))",
        [name]
      ),
    rows: Effect.map(query(database, "select *, xmin::text as revision from actions"), (rows) =>
      Object.fromEntries(rows.map((row) => [row.name, { ...row, phase: phaseOf(row.phase) }]))
    )
  }
})

describe("on Flyte's database", () => {
  const test = (title, body) =>
    it.scopedLive(title, () => Effect.flatMap(setUp, (world) => Effect.gen(() => body(world))))

  test("a sweep undoes a promotion that zeroed a parent's attempts or reopened its failure", function* (world) {
    const failed = child("failed", "FAILED", { error: "out of memory" })
    yield* world.taskActions.createAll([taskAction({ phase: "RUNNING", attempts: 2, cacheStatus: 1 }), failed])
    const runs = yield* world.serve
    const right = { a0: { phase: "RUNNING", attempts: 2, cache_status: 1 }, failed: { phase: "FAILED", attempts: 1 } }
    yield* soon(world.rows, right)
    yield* Effect.all([world.promote("a0"), world.promote("failed")])
    yield* soon(world.rows, right)
    expect((yield* runs.get(actionId("failed"))).error?.message).toBe("out of memory")
    expect(yield* query(world.database, "select name from action_events")).toEqual([{ name: "failed" }])
  })

  test("an audit mends a lost row that Flyte labelled, and takes a condition's attempt 0 for no damage", function* (world) {
    const labels = { "flyte.org/terminal-status-recorded": "true" }
    yield* world.taskActions.createAll([
      taskAction({ phase: "RUNNING" }),
      conditionAction(),
      child("lost", "SUCCEEDED", { labels })
    ])
    yield* world.insert("a0", { phase: phaseNumber("RUNNING"), attempts: 0 })
    yield* world.insert("approval", {
      phase: phaseNumber("PAUSED"),
      attempts: 0,
      action_type: 3,
      parent_action_name: "a0"
    })
    const before = yield* world.rows
    const { code, output } = yield* world.audit("--repair", "--json")
    expect(JSON.parse(output).findings).toMatchObject([
      { kind: "missing", id: { name: "lost" }, labelledRecorded: true }
    ])
    expect(code).toBe(0)
    expect(yield* world.rows).toMatchObject({ ...before, lost: { phase: "SUCCEEDED" } })
  })

  test("a root from CreateRun keeps its columns, and AbortRun's end outlasts a late success", function* (world) {
    const spec = fromJson(TaskSpecSchema, { taskTemplate: { type: "python" }, environment: { name: "example" } })
    const runSpec = create(RunSpecSchema, { labels: { values: { team: "ml" } } })
    const columns = {
      run_source: "RUN_SOURCE_CLI",
      environment_name: "example",
      run_spec: Buffer.from(toBinary(RunSpecSchema, runSpec)),
      detailed_info: Buffer.from(toBinary(RunInfoSchema, create(RunInfoSchema, { taskSpecDigest: "flyte's" })))
    }
    yield* query(world.database, "insert into task_specs (digest, spec) values ($1, $2)", [
      "flyte's",
      toBinary(TaskSpecSchema, spec)
    ])
    yield* world.insert("a0", columns)
    yield* world.taskActions.create(taskAction({ phase: "RUNNING" }))
    const runs = yield* world.serve
    yield* soon(world.rows, { a0: { ...columns, phase: "RUNNING" } })

    yield* query(
      world.database,
      "update actions set phase = 7, abort_reason = 'not needed', abort_requested_at = now(), ended_at = now()"
    )
    const aborted = yield* world.rows
    yield* runs.update({ id: actionId(), status: { phase: "SUCCEEDED", attempts: 1 } })
    expect(yield* world.rows).toEqual(aborted)
    expect(yield* runs.getRun(actionId())).toMatchObject({
      phase: "ABORTED",
      abortReason: "not needed",
      source: "RUN_SOURCE_CLI",
      labels: { team: "ml" },
      spec: { value: spec }
    })
  })
})

it.each(Object.entries(goldenSpecs))("the spec %s gets the digest that Flyte gives it", (_, { digest, spec }) => {
  expect(storedSpec(TaskSpecSchema, fromJson(TaskSpecSchema, spec)).digest).toBe(digest)
})

describe("through the stand-in for Flyte's run service", () => {
  it.scopedLive("a backlog reaches a slow server at most 32 updates at a time", () =>
    Effect.gen(function* () {
      const flyte = yield* StockFlyte.start
      const runs = yield* ConnectClient.make({ url: flyte.url, deadline: "1 minute" })
      let [open, most] = [0, 0]
      flyte.faults.beforeUpdate = async () => {
        most = Math.max(most, ++open)
        await Effect.runPromise(Effect.sleep("300 millis"))
        open--
      }
      const records = Array.makeBy(48, (index) => taskRecord(actionId(`a${index}`), { status: { phase: "RUNNING" } }))
      yield* Effect.forEach(records, runs.record, { concurrency: "unbounded" })
      expect(most).toBeGreaterThan(1)
      expect(most).toBeLessThanOrEqual(32)
    })
  )

  it.scopedLive("a row whose details cannot be built is still checked and updated, as are its neighbours", () =>
    Effect.gen(function* () {
      const flyte = yield* StockFlyte.start
      const runs = yield* ConnectClient.make({ url: flyte.url, deadline: "1 minute" })
      const ids = Array.makeBy(201, (index) => actionId(`a${index}`))
      yield* Effect.forEach(ids, (id) => runs.record(taskRecord(id)))
      const onSecondPage = ids[200]
      flyte.faults.lostSpecs.add(actionKey(onSecondPage))
      yield* runs.update({ id: onSecondPage, status: { phase: "FAILED", error: { message: "oops", kind: "USER" } } })
      expect(yield* runs.check([ids[0], onSecondPage])).toMatchObject([
        { phase: "QUEUED" },
        { phase: "FAILED", explained: true }
      ])
      expect(flyte.events).toHaveLength(1)
    })
  )
})

it.effect(
  "a sweep completes, and asks only once, when Flyte's run service cannot take a presumed abort",
  scenario(function* ({ apply, remove, row, start }) {
    const asked = []
    const asStock = (runs) => ({
      update: (update) => (asked.push(update.status.phase), StockServer.make(runs).update(update)),
      listOpen: () => Effect.succeed([])
    })
    yield* apply("a0", "RUNNING")
    const watcher = yield* start({}, { runs: asStock })
    yield* Effect.all([remove("a0", { silently: true }), pass("11 minutes")])
    expect(asked).toEqual(["ABORTED"])
    expect(yield* watcher.status).toMatchObject({ tracked: 0, lastSweep: { examined: 0, vanished: 0 } })
    expect((yield* row("a0")).phase).toBe("RUNNING")
  })
)
