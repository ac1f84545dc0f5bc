/** Both programs on one database. */
import { Console, Effect, Fiber } from "effect"
import * as Assert from "node:assert/strict"
import { conditionAction, taskAction } from "../../src/layers/memory/TaskActionBuilder.js"
import * as Recorder from "../support/Recorder.js"
import { query } from "../support/servers/Postgres.js"
import { differences } from "./Compare.js"
import * as Wire from "./Wire.js"
import { actionId, countRows, runId, soon, type World } from "./World.js"
import { record, task, update } from "./Writes.js"

const write = (url: string, method: string, request: object) =>
  Effect.map(Wire.call(url, `workflow.InternalRunService/${method}`, request), ({ status }) =>
    Assert.deepEqual(status, {})
  )
const ask = (url: string, method: string, request: object) => Wire.call(url, `workflow.RunService/${method}`, request)
const watch = (url: string, method: string, request: object) =>
  Wire.open(url, `workflow.RunService/${method}`, [request])
const shows = (what: string, seen: { messages: Array<unknown> }, text: string) =>
  soon(
    `${what} shows ${text}`,
    Effect.sync(() => JSON.stringify(seen.messages).includes(text)),
    true
  )

/** Flyte subscribes in the background after it has answered, and never polls. */
const SUBSCRIBE_TIME = "500 millis"

/** What one server writes reaches the other's open streams. */
const wakes = (writer: string, reader: string, run: string) =>
  Effect.gen(function* () {
    yield* write(writer, "RecordAction", record("a0", undefined, run))
    const streams = yield* Effect.all({
      WatchActionDetails: watch(reader, "WatchActionDetails", { actionId: actionId("a0", run) }),
      WatchActions: watch(reader, "WatchActions", { runId: runId(run) }),
      WatchRuns: watch(reader, "WatchRuns", { projectId: { name: "flytesnacks", domain: "development" } })
    })
    const all = (text: string) => Effect.forEach(Object.entries(streams), ([name, seen]) => shows(name, seen, text))
    yield* Effect.zipRight(all(run), Effect.sleep(SUBSCRIBE_TIME))
    for (const seen of Object.values(streams)) seen.messages.length = 0
    yield* write(writer, "UpdateActionStatus", update("a0", "INITIALIZING", {}, run))
    yield* all("ACTION_PHASE_INITIALIZING")
    yield* write(writer, "RecordAction", record("child", undefined, run))
    yield* shows("WatchActions", streams.WatchActions, "child")
    const event = { id: actionId("a0", run), attempt: 1, phase: "ACTION_PHASE_RUNNING", cluster: "only-in-the-event" }
    yield* write(writer, "RecordActionEvents", { events: [event] })
    yield* shows("WatchActionDetails", streams.WatchActionDetails, event.cluster)
    yield* write(writer, "UpdateActionStatus", update("a0", "SUCCEEDED", {}, run))
  }).pipe(Effect.scoped)

const schemaOf = (database: string) =>
  query(
    database,
    `select table_name || '.' || column_name as name, concat_ws(' ', data_type, is_nullable, lower(column_default)) as is
     from information_schema.columns where table_name in ('actions', 'action_events', 'task_specs')
     union all select indexname, indexdef from pg_indexes where schemaname = 'public' and indexname !~ '^flyte_recorder'`
  ).pipe(Effect.map((rows) => Object.fromEntries(rows.map((row) => [row.name, row.is]))))

/** Flyte starts on our database, ends with the schema that it would have made, and each serves the other's runs. */
export const oursFirst = (world: World) =>
  Effect.gen(function* () {
    const [database, reference] = [yield* world.postgres.createDatabase, yield* world.postgres.createDatabase]
    yield* Effect.scoped(world.flyte(reference))
    const ours = yield* world.serve(database, world.cluster)
    yield* world.taskActions.create(taskAction({ phase: "FAILED", error: "out of memory" }))
    yield* soon("our row", countRows(database, "phase = 6"), 1)
    const flyte = yield* world.flyte(database)
    Assert.deepEqual(differences(yield* schemaOf(reference), yield* schemaOf(database)), [])
    const failed = yield* ask(flyte.url, "GetActionDetails", { actionId: actionId() })
    Assert.deepEqual(failed.details.errorInfo, { message: "out of memory", kind: "KIND_USER" })
    yield* Effect.all([wakes(ours.url, flyte.url, "byours"), wakes(flyte.url, ours.url, "byflyte")])

    const request = { runId: runId("created") }
    const stream = yield* watch(ours.url, "WatchRunDetails", request)
    const runSpec = { labels: { values: { team: "ml" } }, envs: { values: [{ key: "A", value: "b" }] } }
    const created = { ...request, taskSpec: task().spec, runSpec, source: "RUN_SOURCE_CLI" }
    Assert.equal((yield* ask(flyte.url, "CreateRun", created)).error, undefined)
    yield* shows("our WatchRunDetails", stream, "ACTION_PHASE_QUEUED")
    Assert.deepEqual(yield* ask(flyte.url, "AbortRun", { ...request, reason: "not needed" }), {})
    yield* shows("our WatchRunDetails", stream, "not needed")
    const names = Effect.map(world.taskActions.list(), (list) => list.map(({ metadata }) => metadata.name))
    yield* soon("the TaskActions after the abort", names, ["run1-a0"])
    const details = Effect.forEach([flyte, ours], ({ url }) => ask(url, "GetRunDetails", request))
    const fields = Effect.map(details, ([a, b]) => differences(a, b).map((line) => line.split(":")[0]))
    // No executor runs, so there is no event, and only we show an attempt.
    yield* soon("differences in the aborted run", fields, ["details.action.attempts"])
  })

/** We start on Flyte's database, and `migrate` builds our indexes while Flyte writes. */
export const flyteFirst = (world: World) =>
  Effect.gen(function* () {
    const database = yield* world.postgres.createDatabase
    const flyte = yield* world.flyte(database)
    const before = yield* schemaOf(database)
    const indexes = query(
      database,
      "select from pg_index where indrelid = 'actions'::regclass and indisvalid and indexrelid::regclass::text ~ '^flyte_recorder'"
    )
    let written = 0
    const writing = yield* Effect.suspend(() => write(flyte.url, "RecordAction", record(`a${written++}`))).pipe(
      Effect.uninterruptible,
      Effect.zipRight(Effect.sleep("5 millis")),
      Effect.forever,
      Effect.fork
    )
    const ours = yield* world.serve(database)
    Assert.equal((yield* indexes).length, 0)
    const migration = yield* Recorder.run(["migrate", "--database-url", database])
    Assert.equal(migration.code, 0, migration.output)
    Assert.ok((yield* indexes).length > 0, "migrate built no index")
    yield* Fiber.interrupt(writing)
    Assert.equal(yield* countRows(database), written)
    Assert.deepEqual(yield* schemaOf(database), before)
    yield* Effect.all([wakes(ours.url, flyte.url, "byours"), wakes(flyte.url, ours.url, "byflyte")])
    yield* Console.log(`  Flyte wrote ${written} rows meanwhile, and none failed`)
  })

const race = (world: World, first: "flyte" | "serve", second: "flyte" | "serve") =>
  Effect.gen(function* () {
    const database = yield* world.postgres.createDatabase
    const lock = `pg_locks where locktype = 'advisory' and objid = 5432
      and database = (select oid from pg_database where datname = current_database())`
    const until = (state: string, count: number) =>
      soon(`migration locks that are ${state}`, query(database, `select count(*)::int from ${lock} and ${state}`), [
        { count }
      ])
    yield* Effect.forkScoped(Effect.ignore(query(database, "select pg_advisory_lock(5432), pg_sleep(120)")))
    yield* until("granted", 1)
    const release = query(database, `select pg_terminate_backend(pid) from ${lock} and granted`)
    const [a, b] = yield* Effect.all(
      [
        world[first](database),
        Effect.zipRight(until("not granted", 1), world[second](database)),
        Effect.zipRight(until("not granted", 2), release)
      ],
      { concurrency: "unbounded" }
    )
    yield* wakes(a.url, b.url, "raced")
  }).pipe(Effect.scoped)

/** Both start on an empty database. Flyte's migration lock is held until both wait for it, in either order. */
export const bothAtOnce = (world: World) => Effect.all([race(world, "flyte", "serve"), race(world, "serve", "flyte")])

/** Our receipt does not keep Flyte from telling a parent of a child's end, of whatever kind, even if ours comes first. */
export const parentIsTold = (world: World) =>
  Effect.gen(function* () {
    const { taskActions } = world
    const database = yield* world.postgres.createDatabase
    const flyte = yield* world.flyte(database)
    yield* world.serve(database, [...world.cluster, "--receipt", "own"])
    const child = (name: string, phase) => taskAction({ name, phase, parent: "a0" })
    const ends = [
      child("success", "SUCCEEDED"),
      child("failure", "FAILED"),
      conditionAction({ name: "signalled", signal: true }),
      conditionAction({ name: "timeout", phase: "TIMED_OUT" })
    ]
    const live = [
      taskAction({ phase: "RUNNING" }),
      child("deleted", "RUNNING"),
      ...ends.map((end) => ({ ...end, status: undefined }))
    ]
    yield* taskActions.createAll(live)
    const parent = yield* Wire.open(flyte.url, "actions.ActionsService/WatchForUpdates", [
      { parentActionId: actionId() }
    ])
    yield* shows("WatchForUpdates", parent, "sentinel")

    yield* Effect.acquireUseRelease(
      flyte.signal("SIGSTOP"),
      () =>
        Effect.all([
          ...ends.map(({ metadata, status }) => taskActions.setStatus(metadata.name, status)),
          taskActions.delete("run1-deleted"),
          soon(
            "our receipts",
            Effect.map(taskActions.list("flyte-recorder/recorded=true"), (list) => list.length),
            ends.length
          )
        ]),
      () => flyte.signal("SIGCONT")
    )
    const told = Effect.sync(() =>
      Object.fromEntries(
        parent.messages.flatMap(({ actionUpdate: told }) =>
          told && told.actionId.name !== "a0" ? [[told.actionId.name, told.phase?.replace("ACTION_PHASE_", "")]] : []
        )
      )
    )
    const expected = {
      success: "SUCCEEDED",
      failure: "FAILED",
      signalled: "SUCCEEDED",
      timeout: "TIMED_OUT",
      deleted: "ABORTED"
    }
    yield* soon("what the parent was told", told, expected)
  })
