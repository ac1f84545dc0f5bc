import { TransactionConnection } from "@effect/sql/SqlClient"
import type { SqlError } from "@effect/sql/SqlError"
import { Context, Effect, Layer } from "effect"
import { type ActionId, rootName, type RunId } from "../../domain/ActionId.js"
import { type ActionRow, type Snapshot, snapshotOf, withStoredSpec } from "../../domain/ActionRow.js"
import type { PhaseCounts } from "../../domain/ActionTree.js"
import { type QueryError, Unavailable } from "../../domain/Errors.js"
import { phaseOf } from "../../domain/Phase.js"
import { ActionReader, eventsPerAction, type Mark } from "../../services/ActionReader.js"
import { makeDeadline } from "../../services/Deadline.js"
import { makeTurns, type Turns } from "../../services/Turns.js"
import { Database } from "./Database.js"
import { withKeptPlan } from "./KeptPlans.js"
import { keyOf, keyParameters, keysTable, rowByKey } from "./KeySql.js"
import { listSql } from "./ListSql.js"
import { missingIndexes } from "./Migrations.js"
import { hasReadLimitsSql, setReadLimits } from "./ReadLimits.js"
import { phaseIndex } from "./ReadSchema.js"
import { bytes, columnCount, columnsSql, microsSql, rowOf, text, timeSql } from "./RowSql.js"
import { queryFailure } from "./SqlFailure.js"
import { inTransaction } from "./Transaction.js"

/** Reads in flight, as many as the pool's connections. Lists and polls leave one to reads by key. */
const inFlight = { all: 8, lists: 5, polls: 2 }

/** Includes the wait for a turn. */
const readSeconds = 12

const rowsPerScan = 10_000

/** A row's `updated_at` is set before its commit, and by a writer whose clock may be off. */
const clockSlackMicros = 60_000_000

type Values = ReadonlyArray<unknown>

/** The asked keys as `k`, with the root's name for an empty one. A root rarely needs a search: it has its usual name. */
const resolvedKeys = `(
  select k.project, k.domain, k.run_name, k.position, coalesce(
    nullif(k.name, ''),
    (select a.name from (select k.project, k.domain, k.run_name, '${rootName}'::text as name) usual
      join ${rowByKey("usual", "parent_action_name")} where a.parent_action_name is null),
    (select min(r.name) from actions r
      where (r.project, r.domain, r.run_name) = (k.project, k.domain, k.run_name) and r.parent_action_name is null)) as name
  from ${keysTable} offset 0) k`

const storedColumns = `xmin as version, parent_action_name, action_group, action_type, phase, attempts, cache_status,
  created_at, updated_at, ended_at, duration_ms, function_name, task_project, task_domain, task_name, task_version,
  task_type, task_short_name, environment_name, run_source, created_by_subject, trigger_name, trigger_task_name,
  trigger_revision, created_by, run_spec, action_spec, detailed_info, abort_reason`

const byKey = (columns: string, keys: string) =>
  withKeptPlan(`select ${columns}, k.position from ${keys} join ${rowByKey("k", storedColumns)}`)

const ownEvents = `from action_events e where (${keyOf("e")}) = (${keyOf("a")})`
const detailsRevision = `a.version::text || ':' || (select count(*) ${ownEvents})`
const newestEvents = `(select string_agg(encode(info, 'base64'), ',') from (
  select e.info ${ownEvents} order by e.attempt desc, e.phase desc, e.version desc limit ${eventsPerAction}) newest)`

const rowsSql = byKey(columnsSql({ revision: "a.version::text" }), keysTable)
const revisionsSql = byKey(detailsRevision, resolvedKeys)
const snapshotsSql = byKey(
  `${columnsSql({ revision: detailsRevision, withSpec: true })}, a.detailed_info, a.abort_reason, ${newestEvents}`,
  resolvedKeys
)

const countsSql = `select phase, count(*) from actions
  where project = $1 and domain = $2 and run_name = $3 and name <> '${rootName}' group by phase`

/** Every transaction that is still open, or has yet to start, has at least the snapshot's xmin. */
const markSql = `select pg_snapshot_xmin(pg_current_snapshot())::text, ${microsSql("now()")}`

const writtenSince = "($1::text is null or age(a.xmin) <= age($1::text::xid8::xid))"

const runScanSql = `select ${columnsSql()} from actions a
  where ${writtenSince} and a.project = $2 and a.domain = $3 and a.run_name = $4 and a.name > $5
  order by a.name limit ${rowsPerScan}`

const rootScanSql = `select ${columnsSql()} from actions a
  where ${writtenSince} and a.parent_action_name is null and a.updated_at >= ${timeSql("$2")}
  order by a.updated_at desc limit ${rowsPerScan * 10}`

const detailsOf = (values: Values): Snapshot => {
  const [info, abortReason, events] = values.slice(columnCount)
  return snapshotOf(
    Object.assign(rowOf(values), {
      detailed_info: bytes(info),
      abort_reason: text(abortReason),
      events:
        text(events)
          ?.split(",")
          .map((event) => Buffer.from(event, "base64")) ?? []
    })
  )
}

/** Reads Flyte's tables through the database's `reader` connections. */
export const make = Effect.gen(function* () {
  const { reader: sql } = yield* Database
  const all = makeTurns(inFlight.all)
  const lists = makeTurns(inFlight.lists)
  const polls = makeTurns(inFlight.polls)

  const query = (statement: string, parameters: Values = []) => sql.unsafe(statement, [...parameters]).values

  const inTime = yield* makeDeadline(
    readSeconds * 1000,
    () => new Unavailable({ message: `the database did not answer a read in ${readSeconds} s` })
  )

  const guarded = <A>(read: Effect.Effect<A, SqlError>, lane?: Turns): Effect.Effect<A, QueryError> =>
    all(read).pipe(
      (inTurn) => (lane ? lane(inTurn) : inTurn),
      // A caller's own transaction must not inherit our settings, or lend its connection to a stream.
      Effect.mapInputContext((context: Context.Context<never>) => Context.omit(TransactionConnection)(context)),
      Effect.mapError(queryFailure),
      inTime
    )

  let sessionsAreLimited: boolean | undefined

  /** Runs a statement under the read limits. Unless the sessions have them, that takes a transaction. */
  const limited = (statement: string, parameters: Values): Effect.Effect<ReadonlyArray<Values>, SqlError> =>
    Effect.suspend(() => {
      if (sessionsAreLimited === undefined) {
        return Effect.flatMap(query(hasReadLimitsSql), ([row]) => {
          sessionsAreLimited = row?.[0] === true
          return limited(statement, parameters)
        })
      }
      const read = query(statement, parameters)
      return sessionsAreLimited ? read : inTransaction(sql, Effect.zipRight(query(setReadLimits("transaction")), read))
    })

  const each =
    <A>(statement: string, read: (values: Values) => A) =>
    (ids: ReadonlyArray<ActionId>): Effect.Effect<ReadonlyArray<A | undefined>, QueryError> =>
      ids.length === 0
        ? Effect.succeed([])
        : Effect.map(guarded(query(statement, keyParameters(ids))), (rows) => {
            const found = new Map(rows.map((values) => [Number(values.at(-1)), values]))
            return ids.map((_, index) => found.get(index + 1)).map((values) => values && read(values))
          })

  const withSpec = (snapshot: Snapshot | undefined) =>
    snapshot === undefined || snapshot.details.spec !== undefined || snapshot.specDigest === ""
      ? Effect.succeed(snapshot)
      : Effect.map(guarded(query("select spec from task_specs where digest = $1", [snapshot.specDigest])), ([row]) =>
          withStoredSpec(snapshot, bytes(row?.[0]))
        )

  const scanRun = ({ domain, project, run }: RunId, { sequence }: Mark) =>
    Effect.gen(function* () {
      const rows: Array<ActionRow> = []
      for (;;) {
        const after = rows.at(-1)?.name ?? ""
        const page = yield* guarded(query(runScanSql, [sequence ?? null, project, domain, run, after]), polls)
        for (const values of page) rows.push(rowOf(values))
        if (page.length < rowsPerScan) return rows
      }
    })

  const scanRoots = ({ sequence, time }: Mark) =>
    Effect.map(guarded(limited(rootScanSql, [sequence ?? null, time - clockSlackMicros]), polls), (rows) =>
      rows.map(rowOf)
    )

  // Beside a stock Flyte the index is absent until `migrate` has run. It is not expected to go again.
  let seenPhaseIndex = false
  const hasPhaseIndex = Effect.suspend(() =>
    seenPhaseIndex
      ? Effect.succeed(true)
      : Effect.map(guarded(missingIndexes(sql)), (missing) => (seenPhaseIndex = !missing.includes(phaseIndex)))
  )

  return ActionReader.of({
    snapshots: (ids) => Effect.flatMap(each(snapshotsSql, detailsOf)(ids), Effect.forEach(withSpec)),
    revisions: each(revisionsSql, ([revision]) => String(revision)),
    rows: each(rowsSql, rowOf),
    list: (plan) =>
      Effect.flatMap(typeof plan.of === "string" ? Effect.succeed(false) : hasPhaseIndex, (hasPhaseIndex) => {
        const { parameters, text } = listSql(plan, { hasPhaseIndex })
        return Effect.map(guarded(limited(text, parameters), lists), (rows) => rows.map(rowOf))
      }),
    countPhases: ({ domain, project, run }) =>
      Effect.map(guarded(query(countsSql, [project, domain, run]), lists), (rows) => {
        const counts: PhaseCounts = {}
        for (const [phase, count] of rows) counts[phaseOf(Number(phase))] = Number(count)
        return counts
      }),
    mark: () =>
      Effect.map(guarded(query(markSql)), ([values]) => ({ sequence: Number(values?.[0]), time: Number(values?.[1]) })),
    writtenSince: (of, mark) => (of === "runs" ? scanRoots(mark) : scanRun(of, mark))
  })
})

/** An `ActionReader` on Postgres. It writes nothing, and only its label filters need the recorder's own schema. */
export const layer: Layer.Layer<ActionReader, never, Database> = Layer.scoped(ActionReader, make)
