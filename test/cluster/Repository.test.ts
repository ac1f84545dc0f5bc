import { PgClient } from "@effect/sql-pg"
import { describe, expect, it } from "@effect/vitest"
import { Context, Effect, Fiber, Layer, Redacted, String as Str } from "effect"
import pg from "pg"
import { Database, layerFromSqlClient } from "../../src/layers/postgres/Database.js"
import { createFlyteTables } from "../../src/layers/postgres/FlyteTables.js"
import { withKeptPlan } from "../../src/layers/postgres/KeptPlans.js"
import { buildIndexes } from "../../src/layers/postgres/Migrations.js"
import * as Pools from "../../src/layers/postgres/Pools.js"
import * as PostgresRepository from "../../src/layers/postgres/PostgresRepository.js"
import { readIndexes } from "../../src/layers/postgres/ReadSchema.js"
import { ActionRepository } from "../../src/services/ActionRepository.js"
import * as LocalRunService from "../../src/services/LocalRunService.js"
import { RunService } from "../../src/services/RunService.js"
import { collectLogs } from "../support/Logs.js"
import { actionEvent, actionId, taskRecord } from "../support/Records.js"
import { dropDatabase, query } from "../support/servers/Postgres.js"
import { eventually } from "../support/servers/Process.js"
import * as Proxy from "../support/servers/Proxy.js"
import { freshDatabase } from "../support/servers/Shared.js"

const open = (url, database = Pools.layer({ url: Redacted.make(url) })) =>
  Layer.build(LocalRunService.layer.pipe(Layer.provide(PostgresRepository.layer), Layer.provide(database))).pipe(
    Effect.map(Context.get(RunService))
  )

const connect = (url) =>
  Effect.acquireRelease(
    Effect.promise(() => new pg.Client(url).on("error", () => {}).connect()),
    (client) => Effect.promise(() => client.end())
  ).pipe(Effect.map((client) => ({ client, run: (text) => Effect.promise(() => client.query(text)) })))

const test = (title, body) =>
  it.scopedLive(title, () =>
    Effect.flatMap(freshDatabase, (url) => Effect.gen(() => body(url))).pipe(Effect.provide(collectLogs().layer))
  )

const ids = (count) => Array.from({ length: count }, (_, index) => actionId(`n${index}`))
const together = (items, run) => Effect.forEach(items, run, { concurrency: "unbounded" })
const outcome = Effect.match({ onSuccess: () => "ok", onFailure: (error) => error._tag })
const running = (id) => ({ id, status: { phase: "RUNNING" } })

describe("batches", () => {
  test("concurrent records share a commit, with their spec stored once", function* (url) {
    const runs = yield* open(url)
    yield* together(ids(500), (id) => runs.record(taskRecord(id)))
    const commits = yield* query(url, "select distinct xmin::text from actions union select xmin::text from task_specs")
    expect(commits.length).toBeLessThanOrEqual(3)
    expect(yield* query(url, "select count(*)::int from task_specs")).toEqual([{ count: 1 }])
  })

  test("an item that the database refuses fails alone, and never as ActionNotFound", function* (url) {
    const runs = yield* open(url)
    yield* query(url, "alter table actions add check (name <> 'n7' and (name <> 'n9' or phase = 1))")
    const records = yield* together(ids(40), (id) => outcome(runs.record(taskRecord(id))))
    expect(records).toEqual(ids(40).map(({ name }) => (name === "n7" ? "RecordRejected" : "ok")))
    const updates = yield* together(ids(40), (id) => outcome(runs.update(running(id))))
    expect(updates).toEqual(
      ids(40).map(({ name }) => ({ n7: "ActionNotFound", n9: "VerificationFailed" })[name] ?? "ok")
    )
  })

  test("a row that another transaction holds delays no other, and is written once it is free", function* (url) {
    const [runs, other] = [yield* open(url), yield* connect(url)]
    yield* together(ids(20), (id) => runs.record(taskRecord(id)))
    yield* other.run("begin; update actions set phase = 3 where name = 'n0'")
    const [held, ...free] = yield* Effect.forEach(ids(20), (id) => Effect.fork(runs.update(running(id))))
    yield* Fiber.joinAll(free)
    expect((yield* Fiber.poll(held))._tag).toBe("None")
    yield* Effect.all([other.run("commit"), Fiber.join(held)])
    expect((yield* runs.check(ids(20))).map(({ phase }) => phase)).toEqual(ids(20).map(() => "RUNNING"))
  })

  test("a write that waited for a row does not undo the final state committed meanwhile", function* (url) {
    const [runs, other] = [yield* open(url), yield* connect(url)]
    yield* runs.record(taskRecord(actionId()))
    yield* other.run("begin; update actions set phase = 5")
    const update = yield* Effect.fork(runs.update(running(actionId())))
    yield* Effect.all([Effect.sleep("100 millis"), other.run("commit"), Fiber.join(update)])
    expect((yield* runs.get(actionId())).phase).toBe("SUCCEEDED")
  })

  test("a lone update leaves a held row alone, and the row after a missing one", function* (url) {
    const [runs, other] = [yield* open(url), yield* connect(url)]
    yield* together([actionId("n1"), actionId("n2")], (id) => runs.record(taskRecord(id)))
    yield* other.run("begin; select from actions where name = 'n1' for update")
    expect(yield* outcome(runs.update(running(actionId("n0"))))).toBe("ActionNotFound")
    expect(yield* outcome(runs.update(running(actionId("n1"))))).toBe("Unavailable")
    expect(yield* query(url, "select distinct phase from actions")).toEqual([{ phase: 1 }])
  })

  test("replicas that race over the same actions in opposite orders agree, and never deadlock", function* (url) {
    const replicas = yield* together([0, 1, 2], () => open(url))
    for (let round = 0; round < 5; round++) {
      const actions = ids(300).map((id) => ({ ...id, run: `run${round}` }))
      yield* together(replicas, (runs, replica) =>
        together(replica % 2 ? actions.toReversed() : actions, (id) =>
          Effect.gen(function* () {
            const origin = { source: "cluster", name: id.name, uid: id.name }
            yield* runs.record(
              taskRecord(
                id,
                { origin, status: { phase: ["QUEUED", "INITIALIZING", "RUNNING"][replica] } },
                `task.${id.name}`
              )
            )
            yield* runs.recordEvents([actionEvent(id, "RUNNING")])
            yield* runs.update({
              id,
              status: {
                phase: replica === 1 ? "FAILED" : "RUNNING",
                attempts: 1,
                error: { message: "x", kind: "USER" }
              }
            })
          })
        )
      )
    }
    expect(yield* query(url, "select phase, count(*)::int from actions group by 1")).toEqual([
      { phase: 6, count: 1500 }
    ])
    expect(yield* query(url, "select count(*)::int from action_events")).toEqual([{ count: 3000 }])
  })

  test("a change notifies Flyte's channels with its commit, and a repeat writes and notifies nothing", function* (url) {
    const [runs, listener] = [yield* open(url), yield* connect(url)]
    const heard = []
    listener.client.on("notification", ({ channel, payload }) => heard.push(`${channel} ${payload}`))
    yield* listener.run("listen action_updates; listen run_updates")
    const record = taskRecord(actionId(), { status: { phase: "RUNNING" } })
    yield* runs.record(record)
    const before = yield* query(url, "select xmin::text, ctid::text from actions")
    yield* Effect.all([
      runs.record(record),
      runs.update(running(actionId())),
      runs.recordEvents([actionEvent(actionId("n1"), "QUEUED")])
    ])
    expect(yield* query(url, "select xmin::text, ctid::text from actions")).toEqual(before)
    yield* eventually(
      Effect.try(() => expect(heard).toHaveLength(3)),
      "5 seconds"
    )
    expect(heard).toEqual([
      "action_updates flytesnacks/development/run1/a0",
      "run_updates flytesnacks/development/run1",
      "action_updates flytesnacks/development/run1/n1"
    ])
  })

  test("a listener hears each commit once: its own process's at once, and another's by NOTIFY", function* (url) {
    const database = Layer.succeedContext(yield* Layer.build(Pools.layer({ url: Redacted.make(url) })))
    const repository = Context.get(
      yield* Layer.build(Layer.provide(PostgresRepository.layer, database)),
      ActionRepository
    )
    const heard = []
    yield* repository.listen((id) => heard.push(id?.name))
    const hears = (...names) => eventually(Effect.try(() => expect(heard).toEqual(names)))
    yield* hears(undefined)
    const [sibling, stranger] = [yield* open(url, database), yield* open(url)]
    yield* sibling.record(taskRecord(actionId("own")))
    expect(heard).toEqual([undefined, "own"])
    yield* stranger.record(taskRecord(actionId("foreign")))
    yield* hears(undefined, "own", "foreign")
  })

  test("a direct connection prepares the statements that are marked for it", function* (url) {
    const { reader } = Context.get(yield* Layer.build(Pools.layer({ url: Redacted.make(url) })), Database)
    const count = "select count(*)::int from pg_prepared_statements"
    expect([yield* reader.unsafe(count).values, yield* reader.unsafe(withKeptPlan(count)).values]).toEqual([
      [[0]],
      [[1]]
    ])
  })

  test("commits are synchronous even where the database's default is not", function* (url) {
    yield* query(url, `alter database ${new URL(url).pathname.slice(1)} set synchronous_commit = off`)
    const runs = yield* open(url)
    yield* query(
      url,
      `
      create function insist() returns trigger language plpgsql as $$ begin
        if current_setting('synchronous_commit') = 'off' then raise 'not durable'; end if; return null; end $$;
      create constraint trigger at_commit after insert on actions initially deferred for each row execute function insist()`
    )
    expect(yield* outcome(runs.record(taskRecord(actionId())))).toBe("ok")
    expect(yield* outcome(query(url, "insert into actions (project, domain, name) values ('p', 'd', 'n')"))).toBe(
      "ServerError"
    )
  })
})

describe("failures", () => {
  test("a cut or frozen connection is Unavailable for a missing row too, and writing resumes", function* (url) {
    const proxy = yield* Proxy.start(Number(new URL(url).port))
    const runs = yield* open(proxy.through(url))
    const update = outcome(runs.update(running(actionId())))
    expect(
      yield* Effect.all([
        update,
        proxy.freeze,
        update,
        proxy.thaw,
        proxy.refuse,
        proxy.cut,
        update,
        proxy.accept,
        update
      ])
    ).toEqual([
      "ActionNotFound",
      undefined,
      "Unavailable",
      undefined,
      undefined,
      undefined,
      "Unavailable",
      undefined,
      "ActionNotFound"
    ])
  })

  test("a database that is down at the start is migrated when it comes", function* (url) {
    const proxy = yield* Proxy.start(Number(new URL(url).port))
    yield* proxy.refuse
    const runs = yield* open(proxy.through(url))
    expect(yield* outcome(runs.record(taskRecord(actionId())))).toBe("Unavailable")
    yield* proxy.accept
    expect(yield* outcome(runs.record(taskRecord(actionId())))).toBe("ok")
  })

  test("during a restore it neither creates Flyte's tables nor writes to those that have no keys yet", function* (url) {
    const runs = yield* open(url)
    const record = outcome(runs.record(taskRecord(actionId())))
    yield* query(url, "alter table actions drop constraint actions_pkey")
    expect(yield* record).toBe("Unavailable")
    yield* query(url, "drop schema public cascade; create schema public")
    expect(yield* record).toBe("Unavailable")
    expect(yield* query(url, "select from pg_tables where schemaname = 'public'")).toEqual([])
  })

  test("a locked table fails a whole batch as Unavailable, without a try for each item", function* (url) {
    const [runs, other] = [yield* open(url), yield* connect(url)]
    yield* other.run("begin; lock actions in share mode")
    expect(yield* together(ids(1000), (id) => outcome(runs.record(taskRecord(id))))).toEqual(
      ids(1000).map(() => "Unavailable")
    )
  })

  test("a restore from before the recorder was installed is migrated again", function* (url) {
    const runs = yield* open(url)
    yield* query(url, ["drop schema public cascade", "create schema public", ...createFlyteTables].join(";"))
    expect(yield* outcome(runs.update(running(actionId())))).toBe("ActionNotFound")
  })
})

describe("migrations", () => {
  const indexes = (url) =>
    Effect.map(query(url, "select indexname from pg_indexes where tablename = 'actions'"), (rows) => rows.length)

  test("six replicas can start together on an empty database", function* (url) {
    yield* together(yield* together(ids(6), () => open(url)), (runs) => runs.record(taskRecord(actionId())))
    expect(yield* query(url, "select version from flyte_recorder_migrations")).toEqual([{ version: 1 }])
    expect(yield* indexes(url)).toBe(1 + readIndexes.length)
  })

  test("on tables that exist it waits for no lock and builds no index; `migrate` builds them", function* (url) {
    yield* query(url, [...createFlyteTables, "alter table actions add column from_newer_flyte text"].join(";"))
    const other = yield* connect(url)
    yield* other.run(
      "begin; lock actions, action_events, task_specs in row exclusive mode; select pg_advisory_lock(5432)"
    )
    const runs = yield* open(url)
    yield* Effect.all([runs.record(taskRecord(actionId())), other.run("commit")])
    expect(yield* indexes(url)).toBe(1)
    const sql = yield* Context.get(yield* Layer.build(Pools.layer({ url: Redacted.make(url) })), Database).maintenance
    expect([(yield* buildIndexes(sql)).length, (yield* buildIndexes(sql)).length]).toEqual([readIndexes.length, 0])
    expect((yield* runs.get(actionId())).phase).toBe("QUEUED")
  })

  test("once migrated, it runs as a user who may only read and write the tables", function* (url) {
    yield* open(url)
    const limited = new URL(url)
    limited.username = `${limited.pathname.slice(1)}_writer`
    yield* query(
      url,
      `create role ${limited.username} login password '${limited.password}'; grant select, insert, update, delete on all tables in schema public to ${limited.username}`
    )
    expect(yield* outcome((yield* open(limited.href)).record(taskRecord(actionId())))).toBe("ok")
  })

  for (const [change, named] of [
    ["alter table actions drop column created_by", "column actions.created_by is missing"],
    ["alter table actions alter phase type text", "column actions.phase is text, not integer"],
    ["alter table actions add column org text not null", "column actions.org is unknown and has no default"],
    ["alter table task_specs drop constraint task_specs_pkey", "the primary key of task_specs is not (digest)"],
    ["drop table action_events", "table action_events is missing"],
    ["create table flyte_recorder_migrations as select 99 as version", "version 99, from a newer flyte-recorder"]
  ]) {
    test(`refuses a schema by name: ${named}`, function* (url) {
      yield* query(url, [...createFlyteTables, change].join(";"))
      expect(yield* Effect.flip(open(url))).toMatchObject({
        _tag: "DatabaseSetupFailed",
        message: expect.stringContaining(named)
      })
    })
  }

  test("refuses a database that could not store every name", function* (url) {
    const latin = new URL(`${url}_latin`)
    const name = latin.pathname.slice(1)
    yield* Effect.acquireRelease(
      query(url, `create database ${name} template template0 encoding 'LATIN1' locale 'C'`),
      () => Effect.orDie(dropDatabase(latin.href))
    )
    expect((yield* Effect.flip(open(latin.href))).message).toContain("encoding is LATIN1")
  })

  test("works on an application's own SqlClient, whatever it does to names", function* (url) {
    const own = PgClient.layer({
      url: Redacted.make(url),
      transformResultNames: Str.snakeToCamel,
      transformQueryNames: Str.camelToSnake
    })
    const runs = yield* open(url, Layer.provide(layerFromSqlClient, own))
    yield* runs.record(taskRecord(actionId(), { status: { phase: "RUNNING" } }))
    expect(yield* runs.get(actionId())).toMatchObject({ phase: "RUNNING", functionName: "example.main" })
  })
})
