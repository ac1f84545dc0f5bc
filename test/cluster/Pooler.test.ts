import { createClient } from "@connectrpc/connect"
import { createConnectTransport } from "@connectrpc/connect-node"
import { expect, it } from "@effect/vitest"
import { Array as Arr, Effect, Fiber } from "effect"
import * as Path from "node:path"
import pg from "pg"
import { actionIdentifier, runIdentifier } from "../../src/domain/Identifiers.js"
import { InternalRunService } from "../../src/domain/idl/flyteidl2/workflow/internal_run_service_pb.js"
import { RunService } from "../../src/domain/idl/flyteidl2/workflow/run_service_pb.js"
import { phaseNumber } from "../../src/domain/Phase.js"
import { recordRequest, updateRequest } from "../../src/layers/connect/WriteMessages.js"
import * as Recorder from "../support/Recorder.js"
import { actionId, taskRecord } from "../support/Records.js"
import { query } from "../support/servers/Postgres.js"
import * as Process from "../support/servers/Process.js"
import { freshDatabase } from "../support/servers/Shared.js"

/** Fewer than one replica's connections, so that all of them must share. */
const serverConnections = 3

/** An empty database, and a PgBouncer in transaction mode before it. */
const startPooler = Effect.gen(function* () {
  const direct = yield* freshDatabase
  const port = yield* Process.freePort
  const settings = `[databases]
* = host=${Process.LOOPBACK} port=${new URL(direct).port} user=postgres
[pgbouncer]
listen_addr = ${Process.LOOPBACK}
listen_port = ${port}
unix_socket_dir =
auth_type = any
pool_mode = transaction
default_pool_size = ${serverConnections}
log_connections = 0
${process.getuid?.() === 0 ? "user = nobody" : ""}
`
  const file = yield* Process.writeFile(Path.join(yield* Process.temporaryDirectory("pooler"), "ini"), settings)
  const pooled = Object.assign(new URL(direct), { port: `${port}` }).href
  const env = { PATH: `${process.env.PATH}${Path.delimiter}/usr/sbin` }
  const command = { command: "pgbouncer", args: [file], env, stopSignal: "SIGKILL" as const }
  const server = yield* Process.serve(command, query(pooled, "select 1"))
  return { direct, pooled, log: Effect.flatMap(server.child, ({ output }) => output) }
})

const startReplica = (database: string) =>
  Effect.map(Recorder.start(["serve", "--database-url", database]), ({ output, url }) => {
    const transport = createConnectTransport({ baseUrl: url, httpVersion: "1.1" })
    return { output, reads: createClient(RunService, transport), writes: createClient(InternalRunService, transport) }
  })

/** A connection with an open transaction, which holds one server connection to itself. */
const begin = (url: string) =>
  Effect.acquireRelease(
    Effect.promise(async () => {
      const client = new pg.Client(url)
      await client.connect()
      await client.query("begin")
      return client
    }),
    (client) => Effect.promise(() => client.query("rollback").finally(() => client.end()))
  )

const sessionState = `select (select count(*)::int from pg_listening_channels()) as channels,
  (select count(*)::int from pg_locks where locktype = 'advisory' and pid = pg_backend_pid()) as locks,
  (select count(*)::int from pg_prepared_statements) as statements,
  array(select name from pg_settings where source = 'session' and name <> 'application_name'
    and name not like 'transaction%') as settings`

it.scopedLive("replicas migrate, write, read and stream through a pooler, and leave nothing in its sessions", () =>
  Effect.gen(function* () {
    const { direct, log, pooled } = yield* startPooler
    const [one, other] = yield* Effect.replicateEffect(startReplica(pooled), 2, { concurrency: "unbounded" })
    const root = actionId()
    yield* Effect.promise(() => one.writes.recordAction(recordRequest(taskRecord(root))))
    const stream = other.reads.watchActionDetails({ actionId: actionIdentifier(root) })[Symbol.asyncIterator]()
    const nextPhase = Effect.promise(async () => (await stream.next()).value.details.status.phase)
    expect(yield* nextPhase).toBe(phaseNumber("QUEUED"))

    const children = Arr.makeBy(150, (index) => recordRequest(taskRecord(actionId(`child${index}`))))
    const replies = yield* Effect.promise(() =>
      Promise.all(children.flatMap((child) => [one, other].map(({ writes }) => writes.recordAction(child))))
    )
    expect(new Set(replies.map(({ status }) => status?.code))).toEqual(new Set([0]))
    yield* Effect.promise(() =>
      one.writes.updateActionStatus(updateRequest({ id: root, status: { phase: "SUCCEEDED" } }))
    )
    expect(yield* nextPhase).toBe(phaseNumber("SUCCEEDED"))
    const { actions } = yield* Effect.promise(() =>
      other.reads.listActions({ runId: runIdentifier(root), request: { limit: 200 } })
    )
    expect(actions).toHaveLength(151)

    const indexes = query(direct, "select indexname from pg_indexes where indexname like 'flyte_recorder%' order by 1")
    const built = yield* indexes
    yield* query(direct, `drop index ${built.find(({ indexname }) => !`${indexname}`.endsWith("pkey"))?.indexname}`)
    expect(yield* Recorder.run(["migrate", "--database-url", pooled])).toMatchObject({ code: 0 })
    expect(yield* indexes).toEqual(built)

    for (const session of yield* Effect.replicateEffect(begin(pooled), serverConnections)) {
      const { rows } = yield* Effect.promise(() => session.query(sessionState))
      expect(rows).toEqual([{ channels: 0, locks: 0, statements: 0, settings: [] }])
    }
    expect(yield* log).not.toContain("when not linked")
    expect(yield* other.output).toContain("pooler")
  })
)

it.scopedLive("a read that its caller gives up, and a write that stalls, are cancelled behind a pooler", () =>
  Effect.gen(function* () {
    const { direct, pooled } = yield* startPooler
    const { reads, writes } = yield* startReplica(pooled)
    const waiting = (count: number) =>
      query(
        direct,
        "select from pg_stat_activity where datname = current_database() and wait_event in ('relation', 'PgSleep')"
      ).pipe(
        Effect.filterOrFail(
          (rows) => rows.length === count,
          (rows) => new Error(`${rows.length} statements are waiting, not ${count}`)
        ),
        (check) => Process.eventually(check, "20 seconds")
      )
    const holder = yield* begin(direct)
    yield* Effect.promise(() => holder.query("lock table actions"))

    const read = yield* Effect.fork(
      Effect.tryPromise((signal) => reads.getActionDetails({ actionId: actionIdentifier(actionId()) }, { signal }))
    )
    yield* Effect.all([waiting(1), Fiber.interrupt(read), waiting(0)])

    const stall = `create function stall() returns trigger language plpgsql as $$ begin perform pg_sleep(600); end $$;
      create trigger stall before insert on actions execute function stall(); commit`
    yield* Effect.promise(() => holder.query(stall))
    const { status } = yield* Effect.promise(() => writes.recordAction(recordRequest(taskRecord(actionId()))))
    expect(status?.message).toContain("The database sent nothing")
    yield* waiting(0)
  })
)
