import type { SqlClient } from "@effect/sql/SqlClient"
import type { SqlError } from "@effect/sql/SqlError"
import { Data, Effect, Schema, Stream } from "effect"
import { rootName, type RunId, runKey } from "../../domain/ActionId.js"
import { isTerminal } from "../../domain/Phase.js"
import { keyOf } from "./KeySql.js"
import { phaseIs, phasesThat } from "./PhaseSql.js"
import { after, batchRows, pages, transaction } from "./PruneSql.js"
import { selectRows } from "./SelectRows.js"

/** A run that has its root, and whose every action ended before the cutoff. */
export interface ExpiredRun extends RunId {
  readonly actions: number
  readonly events: number
}

/** What one committed step deleted, or with `changed` the runs that it left because someone wrote to them. */
export type Step = Partial<Record<"runs" | "actions" | "events" | "changed", number>>

/** Rolls back a step that met runs which are no longer expired. */
class RunsChanged extends Data.TaggedError("RunsChanged")<{ readonly runs: ReadonlyArray<RunId> }> {}

const runsPerPage = 500

const runColumns = "project, domain, run_name"
const RunRow = [Schema.String, Schema.String, Schema.String] as const
const Count = Schema.Tuple(Schema.Number)

/** `cutoff` is a number of ours, and never a user's text. Flyte can end a row without giving it an end time. */
const hasExpired = (cutoff: number) =>
  `(${phaseIs("phase", isTerminal)} and coalesce(ended_at, updated_at) < to_timestamp(${cutoff / 1000}))`
const isExpiredRun = (cutoff: number) => `(bool_and(${hasExpired(cutoff)}) and bool_or(name = '${rootName}'))`

const runsTable = "unnest($1::text[], $2::text[], $3::text[]) as r (p, d, n)"
const inRuns = `(${runColumns}) = (r.p, r.d, r.n)`
const inRun = `(${runColumns}) = ($1, $2, $3)`

// As a join, this might compare every note of a source with every run.
const deleteOrigins = `delete from flyte_recorder_origins where ctid = any(array(
  select note.ctid from unnest($4::text[]) as s (id), ${runsTable},
    lateral (select ctid from flyte_recorder_origins where source = s.id and ${inRuns} offset 0) note))`

/** Only the primary key gives a run's rows in this order. Flyte's indexes would have each batch read the whole run. */
const byKey = `order by ${keyOf("actions")}`

/** The expired runs, a page at a time, from one walk along the primary key. */
export const findExpired = (sql: SqlClient, cutoff: number): Stream.Stream<ReadonlyArray<ExpiredRun>, SqlError> => {
  const Row = Schema.Tuple(...RunRow, Schema.Boolean, Schema.Number, Schema.Number)
  return pages((last: typeof Row.Type | undefined) => {
    const key = last?.slice(0, 3) ?? []
    const statement = `
      select r.*, (select count(*)::integer from action_events where r.expired and ${inRuns})
      from (
        select ${runColumns}, ${isExpiredRun(cutoff)}, count(*)::integer from actions where ${after(runColumns, key)}
        group by ${runColumns} order by ${runColumns} limit ${runsPerPage}
      ) r (p, d, n, expired, actions) order by p, d, n`
    return transaction(sql, selectRows(sql, Row, statement, key))
  }).pipe(
    Stream.map((rows) =>
      rows.flatMap(([project, domain, run, expired, actions, events]) =>
        expired ? { project, domain, run, actions, events } : []
      )
    )
  )
}

/** Groups runs into batches of few enough rows. A larger run is alone in its batch. */
const batchesOf = (runs: ReadonlyArray<ExpiredRun>): Array<Array<ExpiredRun>> => {
  const batches: Array<Array<ExpiredRun>> = []
  let rows = Infinity
  for (const run of runs) {
    if (rows + run.actions + run.events > batchRows) {
      batches.push([])
      rows = 0
    }
    batches.at(-1)?.push(run)
    rows += run.actions + run.events
  }
  return batches
}

/** Gives the function that deletes runs. No step waits for a row: one that a writer holds marks its run as changed. */
export const makeDeleter = Effect.fnUntraced(function* (sql: SqlClient, cutoff: number) {
  // The key of the origin notes starts with their source, of which there is one per cluster.
  const sources = (yield* selectRows(
    sql,
    Schema.Tuple(Schema.String),
    "select distinct source from flyte_recorder_origins"
  )).flat()

  const count = (statement: string, parameters: ReadonlyArray<unknown>) =>
    selectRows(
      sql,
      Count,
      `with done as (${statement} returning 1) select count(*)::integer from done`,
      parameters
    ).pipe(Effect.map(([row]) => row?.[0] ?? 0))

  const deleteActions = (from: string, order = "") =>
    `delete from actions where ctid = any(array(
      select actions.ctid from ${from} and ${hasExpired(cutoff)} ${order} for update of actions skip locked))`

  /** One transaction, whose last statement proves that no row of these runs is left. */
  const deleteWhole = (runs: ReadonlyArray<RunId>): Stream.Stream<Step, SqlError> => {
    if (runs.length === 0) return Stream.empty
    const keys = [runs.map((id) => id.project), runs.map((id) => id.domain), runs.map((id) => id.run)]
    const step = Effect.gen(function* () {
      const actions = yield* count(deleteActions(`${runsTable}, actions where ${inRuns}`), keys)
      const events = yield* count(`delete from action_events using ${runsTable} where ${inRuns}`, keys)
      yield* sql.unsafe(deleteOrigins, [...keys, sources])
      const remaining = `select * from ${runsTable} where exists (select from actions where ${inRuns})`
      const left = yield* selectRows(sql, Schema.Tuple(...RunRow), remaining, keys)
      if (left.length === 0) return { runs: runs.length, actions, events }
      return yield* new RunsChanged({ runs: left.map(([project, domain, run]) => ({ project, domain, run })) })
    })
    return Stream.catchTag(Stream.fromEffect(transaction(sql, step)), "RunsChanged", (error) => {
      const changed = new Set(error.runs.map(runKey))
      const others = runs.filter((run) => !changed.has(runKey(run)))
      return Stream.concat(Stream.succeed({ changed: changed.size }), deleteWhole(others))
    })
  }

  /** Children, then the events that have no row, then the root: what an interruption leaves is still an expired run. */
  const deleteInSteps = (id: RunId): Stream.Stream<Step, SqlError> => {
    const key = [id.project, id.domain, id.run]
    const changed = new RunsChanged({ runs: [id] })
    const check = (condition: string) =>
      Effect.flatMap(
        selectRows(sql, Schema.Tuple(Schema.Boolean), `select coalesce((${condition}), false)`, key),
        ([row]) => (row?.[0] === true ? Effect.void : changed)
      )
    const checkAll = check(`select ${isExpiredRun(cutoff)} from actions where ${inRun}`)
    // Between batches only what an index on the phase can tell, at one probe for each phase. The order asks for it.
    const checkNoneLive = check(
      `not exists (select from unnest(${phasesThat((phase) => !isTerminal(phase))}) as live (number),
        lateral (select from actions where ${inRun} and phase between live.number and live.number
          order by phase limit 1) a)`
    )

    const children = pages((last: string | undefined) =>
      Effect.gen(function* () {
        yield* last === undefined ? checkAll : checkNoneLive
        const next = `select name from actions where ${inRun} and name > $4 and name <> '${rootName}'
          ${byKey} limit ${batchRows}`
        const names = (yield* selectRows(sql, Schema.Tuple(Schema.String), next, [...key, last ?? ""])).flat()
        const range = [...key, last ?? "", names.at(-1) ?? ""]
        const inRange = `${inRun} and name > $4 and name <= $5 and name <> '${rootName}'`
        if ((yield* count(deleteActions(`actions where ${inRange}`, byKey), range)) !== names.length)
          return yield* changed
        yield* sql.unsafe(`delete from flyte_recorder_origins where source = any($6) and ${inRange}`, [
          ...range,
          sources
        ])
        return names
      }).pipe((step) => transaction(sql, step))
    )

    const events = pages((last: string | undefined) => {
      const statement = `
        with done as (
          delete from action_events where ctid = any(array(
            select ctid from action_events where ${inRun} and name >= $4 and name <> '${rootName}'
            order by ${keyOf("action_events")} limit ${batchRows}))
          returning name)
        select name from done order by name`
      const checkOnlyRoot = check(`not exists (select from actions where ${inRun} and name <> '${rootName}')`)
      const names = selectRows(sql, Schema.Tuple(Schema.String), statement, [...key, last ?? ""])
      return Effect.map(transaction(sql, Effect.zipLeft(names, checkOnlyRoot)), (rows) => rows.flat())
    })

    return Stream.map(children, (names): Step => ({ actions: names.length })).pipe(
      Stream.concat(Stream.map(events, (names): Step => ({ events: names.length }))),
      Stream.concat(deleteWhole([id])),
      Stream.catchTag("RunsChanged", () => Stream.succeed<Step>({ changed: 1 }))
    )
  }

  return (runs: ReadonlyArray<ExpiredRun>): Stream.Stream<Step, SqlError> =>
    Stream.flatMap(Stream.fromIterable(batchesOf(runs)), (batch) => {
      const large = batch.find(({ actions, events }) => actions + events > batchRows)
      return large === undefined ? deleteWhole(batch) : deleteInSteps(large)
    })
})
