import { fromBinary } from "@bufbuild/protobuf"
import { Effect } from "effect"
import { ActionEventSchema } from "../../src/domain/idl/flyteidl2/workflow/run_definition_pb.js"
import { phaseOf } from "../../src/domain/Phase.js"
import { actionId } from "../support/Records.js"
import { query } from "../support/servers/Postgres.js"
import type { Acknowledged } from "./Callers.js"
import type { Interval, Truth } from "./Executor.js"
import type { Step } from "./Plan.js"

const livePhases = ["QUEUED", "INITIALIZING", "RUNNING"]
const { domain, project } = actionId()

/** The rows of these actions, by the names of their TaskActions. */
export const readRows = (database: string, truths: ReadonlyArray<Truth>) =>
  query(
    database,
    `select run_name || '-' || name as key, phase, attempts, created_at, ended_at, parent_action_name, task_name,
       coalesce(abort_reason like 'Presumed aborted%', false) as presumed,
       (select info from action_events e where (e.project, e.domain, e.run_name, e.name, e.attempt, e.phase) =
         (a.project, a.domain, a.run_name, a.name, a.attempts, a.phase) limit 1) as event
     from unnest($3::text[], $4::text[]) as asked (run_name, name) join actions a using (run_name, name)
     where project = $1 and domain = $2`,
    [project, domain, truths.map(({ run }) => run), truths.map(({ name }) => name)]
  ).pipe(Effect.map((rows) => new Map(rows.map((row) => [row.key, { ...row, phase: phaseOf(Number(row.phase)) }]))))

const unseenDuring = ({ deletion }: Truth, blind: ReadonlyArray<Interval>) =>
  blind.filter(({ from, until }) => deletion !== undefined && deletion.until >= from && deletion.from <= until)

/**
 * The one action that may have no row: both created and aborted in one blind stretch. Such a stretch starts at the last
 * moment at which every row was confirmed before a blinding fault, and ends when the first watch is back.
 */
export const isUncovered = (truth: Truth, blind: ReadonlyArray<Interval>) =>
  unseenDuring(truth, blind).some(({ from }) => truth.knownAt >= from)

/** Whether the row is in this state or a later one. An abort may be presumed only if it could not be seen. */
export const hasReached = (row, truth: Truth, { attempts, phase }: Step, blind: ReadonlyArray<Interval>) => {
  if (row === undefined) return isUncovered(truth, blind)
  if (row.presumed) return unseenDuring(truth, blind).length > 0
  if (!livePhases.includes(row.phase)) return true
  if (!livePhases.includes(phase)) return false
  return (row.attempts - attempts || livePhases.indexOf(row.phase) - livePhases.indexOf(phase)) >= 0
}

/** How the row of a finished action differs from the truth. */
export const differences = (row, truth: Truth, blind: ReadonlyArray<Interval>): Array<string> => {
  if (row === undefined) return isUncovered(truth, blind) ? [] : ["it has no row"]
  const endedAt = row.ended_at?.getTime()
  const pairs = {
    phase: [row.phase, truth.state.phase],
    attempts: [row.attempts, truth.state.attempts],
    start: [row.created_at.getTime(), truth.createdAt],
    end: truth.deletion ? [endedAt >= Math.floor(truth.deletion.from / 1000) * 1000, true] : [endedAt, truth.endedAt],
    error: [row.event ? fromBinary(ActionEventSchema, row.event).errorInfo?.message : undefined, truth.error],
    parent: [row.parent_action_name, truth.name === "a0" ? null : "a0"],
    task: [row.task_name, "example.main"],
    presumed: [row.presumed, row.presumed && unseenDuring(truth, blind).length > 0]
  }
  return Object.entries(pairs).flatMap(([what, [found, wanted]]) =>
    found === wanted ? [] : [`${what} is ${found}, not ${wanted}`]
  )
}

/** Final states that changed, and receipts that came before their final row or never came. */
export const brokenEnds = (database: string, truths: ReadonlyArray<Truth>) =>
  Effect.gen(function* () {
    const ends = yield* query<{ key: string; states: string; first: Date }>(
      database,
      "select key, count(distinct (phase, attempts, ended_at)) as states, min(written_at) as first from chaos_ends group by key"
    )
    const writtenAt = new Map(ends.map(({ first, key }) => [key, first.getTime()]))
    return [
      ...ends.filter(({ states }) => Number(states) > 1).map(({ key }) => `${key}: its final state changed`),
      ...truths.flatMap(({ deletion, key, receiptSeenAt }) => {
        if (receiptSeenAt === undefined) return deletion ? [] : [`${key}: it never got a receipt`]
        return (writtenAt.get(key) ?? Infinity) <= receiptSeenAt ? [] : [`${key}: it had a receipt before a final row`]
      })
    ]
  })

/** The caller's writes that were acknowledged and are not in the database. */
export const lostWrites = (database: string, { events, records, updates }: Acknowledged) =>
  query<{ problem: string }>(
    database,
    `select run || ': an acknowledged ' || write || ' is lost' as problem from (
       (select unnest($1::text[]) as run, 'record' as write except select run_name, 'record' from actions) union all
       (select unnest($2::text[]), 'update' except select run_name, 'update' from actions where phase = 5) union all
       (select unnest($3::text[]), 'event' except select run_name, 'event' from action_events)) lost`,
    [records, updates, events]
  ).pipe(Effect.map((rows) => rows.map(({ problem }) => problem)))
