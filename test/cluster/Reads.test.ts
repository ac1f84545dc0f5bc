import { PgClient } from "@effect/sql-pg"
import { expect, it } from "@effect/vitest"
import { Context, Effect, Fiber, Layer, Redacted, Schedule, Stream } from "effect"
import { planOf } from "../../src/domain/ListPlan.js"
import { layerFromSqlClient } from "../../src/layers/postgres/Database.js"
import { listSql } from "../../src/layers/postgres/ListSql.js"
import * as Pools from "../../src/layers/postgres/Pools.js"
import * as PostgresRepository from "../../src/layers/postgres/PostgresRepository.js"
import { ListensOnDemand } from "../../src/services/live/HintRouter.js"
import * as LocalRunService from "../../src/services/LocalRunService.js"
import { RunService } from "../../src/services/RunService.js"
import { actionId, taskRecord } from "../support/Records.js"
import * as Postgres from "../support/servers/Postgres.js"
import { eventually } from "../support/servers/Process.js"
import * as Proxy from "../support/servers/Proxy.js"
import { readContract } from "../contract/ReadContract.js"
import { freshDatabase } from "../support/servers/Shared.js"

const database = Layer.unwrapScoped(Effect.map(freshDatabase, (url) => Pools.layer({ url: Redacted.make(url) })))

readContract("Postgres", Layer.provide(PostgresRepository.layer, database))

const connect = (url, database = Pools.layer({ url: Redacted.make(url) })) =>
  LocalRunService.layer.pipe(
    Layer.provide(PostgresRepository.layer),
    Layer.provide(database),
    Layer.build,
    Effect.map(Context.get(RunService))
  )

it.scopedLive("ends a watch with a state that another replica wrote during an outage", () =>
  Effect.gen(function* () {
    const url = yield* freshDatabase
    const proxy = yield* Proxy.start(Number(new URL(url).port))
    const [writer, reader] = [yield* connect(url), yield* connect(proxy.through(url))]
    yield* writer.record(taskRecord(actionId()))
    const next = yield* Stream.toPull(reader.watch(actionId()))
    expect([...(yield* next)]).toMatchObject([{ phase: "QUEUED" }])
    yield* Effect.zipRight(proxy.refuse, proxy.cut)
    yield* writer.update({ id: actionId(), status: { phase: "SUCCEEDED" } })
    expect((yield* Effect.flip(reader.get(actionId("absent"))))._tag).toBe("Unavailable")
    expect((yield* Effect.flip(reader.list({ of: "runs" })))._tag).toBe("Unavailable")
    yield* Effect.zipRight(Effect.sleep("2500 millis"), proxy.accept)
    expect([...(yield* next)]).toMatchObject([{ phase: "SUCCEEDED" }])
  })
)

it.scopedLive("records and gets beside 24 slow lists, and cancels them when their callers leave", () =>
  Effect.gen(function* () {
    const url = yield* freshDatabase
    const runs = yield* connect(url)
    yield* runs.record(taskRecord(actionId(), { labels: { slow: "yes" } }))
    yield* Postgres.query(
      url,
      `create or replace function flyte_recorder_run_label(spec bytea, wanted bytea) returns text
      language sql as 'select pg_sleep(60)::text'`
    )
    const sleeping = (count) =>
      Postgres.query(
        url,
        "select from pg_stat_activity where datname = current_database() and wait_event = 'PgSleep'"
      ).pipe(
        Effect.repeat({ until: (rows) => rows.length === count, schedule: Schedule.spaced(20) }),
        Effect.timeout("5 seconds")
      )
    const slow = runs.list({ of: "runs", filters: [{ field: "labels.slow", function: "EXISTS", values: [] }] })
    const lists = yield* Effect.fork(Effect.replicateEffect(slow, 24, { concurrency: "unbounded" }))
    yield* sleeping(5)
    yield* runs.update({ id: actionId(), status: { phase: "RUNNING" } })
    expect((yield* runs.get(actionId())).phase).toBe("RUNNING")
    yield* Fiber.interrupt(lists)
    yield* sleeping(0)
  })
)

it.scopedLive.each([
  ["its own pools", (url) => Pools.layer({ url: Redacted.make(url) })],
  ["an application's client", (url) => Layer.provide(layerFromSqlClient, PgClient.layer({ url: Redacted.make(url) }))]
])("on %s, the server holds a list to its time limit", ([, database]) =>
  Effect.gen(function* () {
    const url = yield* freshDatabase
    const runs = yield* connect(url, database(url))
    yield* runs.record(taskRecord(actionId(), { labels: { limit: "10s" } }))
    yield* Postgres.query(
      url,
      `create or replace function flyte_recorder_run_label(spec bytea, wanted bytea) returns text
      language sql as $$ select current_setting('statement_timeout') $$`
    )
    const list = runs.list({ of: "runs", filters: [{ field: "labels.limit", function: "EQUAL", values: ["10s"] }] })
    const pages = yield* Effect.replicateEffect(list, 10, { concurrency: "unbounded" })
    expect(pages.map(({ actions }) => actions.length)).toEqual(Array(10).fill(1))
  })
)

it.scopedLive.each([true, false])("listening waits for the first stream only if it is asked to (%s)", (onDemand) =>
  Effect.gen(function* () {
    const url = yield* freshDatabase
    const runs = yield* Effect.provideService(connect(url), ListensOnDemand, onDemand)
    const listeners = Postgres.query(
      url,
      "select from pg_stat_activity where datname = current_database() and query like 'LISTEN%'"
    )
    yield* runs.record(taskRecord(actionId()))
    if (onDemand) {
      expect(yield* listeners).toHaveLength(0)
      yield* Effect.flatten(Stream.toPull(runs.watch(actionId())))
    }
    yield* eventually(Effect.filterOrFail(listeners, ({ length }) => length === 1))
  })
)

it.scopedLive("a lost listener and a reader that does not read keep the end from nobody", () =>
  Effect.gen(function* () {
    const url = yield* freshDatabase
    const [watching, writing] = [yield* connect(url), yield* connect(url)]
    yield* writing.record(taskRecord(actionId(), { status: { phase: "RUNNING" } }))
    const [slow, prompt] = yield* Effect.replicateEffect(Stream.toPull(watching.watch(actionId())), 2)
    yield* Effect.all([slow, prompt])
    const drop =
      "select pg_terminate_backend(pid) from pg_stat_activity where datname = current_database() and query like 'LISTEN%'"
    yield* eventually(Effect.filterOrFail(Postgres.query(url, drop), (dropped) => dropped.length > 0))
    for (let attempts = 2; attempts < 50; attempts++)
      yield* writing.update({ id: actionId(), status: { phase: "RUNNING", attempts } })
    yield* writing.update({ id: actionId(), status: { phase: "SUCCEEDED" } })
    for (const pull of [prompt, slow]) {
      const rest = yield* Stream.runCollect(Stream.repeatEffectChunkOption(pull))
      expect([...rest].at(-1)).toMatchObject({ phase: "SUCCEEDED", attempts: 49 })
    }
  })
)

it.scopedLive("a page of runs reads about a page of rows, at the start and deep in the list", () =>
  Effect.gen(function* () {
    const url = yield* freshDatabase
    const runs = yield* connect(url)
    yield* Postgres.query(
      url,
      `insert into actions (project, domain, run_name, name, created_at)
      select 'p', 'd', 'r' || n, 'a0', now() - n * interval '1 second' from generate_series(1, 20000) n; analyze actions`
    )
    const newest = { of: "runs", sort: [{ field: "created_at", descending: true }], limit: 200 }
    let token
    for (let page = 0; page < 50; page++) ({ token } = yield* runs.list({ ...newest, token }))
    for (const asked of [{ of: "runs" }, newest, { ...newest, token }]) {
      const { parameters, text } = listSql(yield* planOf({ ...asked, limit: 50 }), { hasPhaseIndex: true })
      const plan = JSON.stringify(yield* Postgres.query(url, `explain (analyze, format json) ${text}`, [...parameters]))
      const touched = plan.match(/(?<="(Actual Rows|Rows Removed by Filter)":)\d+/g).map(Number)
      expect(Math.max(...touched)).toBeLessThan(200)
    }
  })
)

it.scopedLive("a row whose action_spec has no task spec gets it from task_specs", () =>
  Effect.gen(function* () {
    const url = yield* freshDatabase
    const runs = yield* connect(url)
    yield* Effect.all([
      runs.record(taskRecord(actionId())),
      Postgres.query(url, "update actions set action_spec = null")
    ])
    expect((yield* runs.get(actionId())).spec.value.shortName).toBe("main")
  })
)
