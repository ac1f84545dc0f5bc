import { expect, it } from "@effect/vitest"
import { Context, Effect, Fiber, Layer, Redacted, Schedule, Stream } from "effect"
import * as Pools from "../../src/layers/postgres/Pools.js"
import * as PostgresRepository from "../../src/layers/postgres/PostgresRepository.js"
import * as LocalRunService from "../../src/services/LocalRunService.js"
import { RunService } from "../../src/services/RunService.js"
import { actionId, taskRecord } from "../support/Records.js"
import * as Postgres from "../support/servers/Postgres.js"
import * as Proxy from "../support/servers/Proxy.js"
import { readContract } from "../contract/ReadContract.js"
import { freshDatabase } from "../support/servers/Shared.js"

const database = Layer.unwrapScoped(Effect.map(freshDatabase, (url) => Pools.layer({ url: Redacted.make(url) })))

readContract("Postgres", Layer.provide(PostgresRepository.layer, database))

const connect = (url) =>
  LocalRunService.layer.pipe(
    Layer.provide(PostgresRepository.layer),
    Layer.provide(Pools.layer({ url: Redacted.make(url) })),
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
