import { Array as Arr } from "effect"
import { rootName } from "../../domain/ActionId.js"
import { isTerminal, phaseNumber, presumedPrefix } from "../../domain/Phase.js"
import { reportedEventVersion } from "../../domain/RowEncoding.js"
import type { RowChange, RowDefinition } from "../../domain/Rows.js"
import type { StoredSpec } from "../../domain/SpecDigest.js"
import {
  type Batch,
  type BatchOf,
  batchFunction,
  bytes,
  type Column,
  integer,
  keyColumns,
  keyOrder,
  many,
  one,
  text,
  time
} from "./BatchFunction.js"
import { keyOf, rowByKey } from "./KeySql.js"
import { canNotify, notifyAction, notifyRun } from "./Notifications.js"
import { advancesSql, compareAttemptsSql, isPresumedSql, phaseIs } from "./PhaseSql.js"

/** An update, or with a definition a record. A batch holds at most one write per action. */
export interface ActionWrite {
  readonly change: RowChange
  readonly definition: RowDefinition | undefined
}

/** What became of a write, at the index that is its digit. `busy`: another transaction has the row. */
const outcomes = ["missing", "stale", "busy", "applied", "inserted"] as const
export type Outcome = (typeof outcomes)[number]
const code = (outcome: Outcome) => outcomes.indexOf(outcome)

/** Columns of `actions` that a new row takes as they are. */
const definitionColumns: Record<string, Column<ActionWrite>> = {
  parent_action_name: text((write) => write.definition?.parent),
  action_group: text((write) => write.definition?.group),
  action_type: integer((write) => write.definition?.actionType),
  task_project: text((write) => write.definition?.taskProject),
  task_domain: text((write) => write.definition?.taskDomain),
  task_name: text((write) => write.definition?.taskName),
  task_version: text((write) => write.definition?.taskVersion),
  task_type: text((write) => write.definition?.taskType),
  task_short_name: text((write) => write.definition?.shortName),
  function_name: text((write) => write.definition?.functionName),
  environment_name: text((write) => write.definition?.environment),
  created_by_subject: text((write) => write.definition?.createdBySubject),
  created_by: bytes((write) => write.definition?.createdBy),
  action_spec: bytes((write) => write.definition?.actionSpec),
  run_spec: bytes((write) => write.definition?.runSpec)
}

const keys = keyColumns<ActionWrite>((write) => write.change.id)

const changeColumns: Record<string, Column<ActionWrite>> = {
  ...keys,
  phase: integer(({ change }) => phaseNumber(change.phase)),
  attempts: integer(({ change }) => change.attempts),
  cache_status: integer(({ change }) => change.cacheStatus),
  started_at: time(({ change }) => change.startedAt),
  ended_at: time(({ change }) => change.endedAt),
  abort_reason: text(({ change }) => change.abortReason),
  signal: bytes(({ change }) => change.signal)
}

const writeColumns: Record<string, Column<ActionWrite>> = {
  ...changeColumns,
  ...definitionColumns,
  detailed_info: bytes((write) => write.definition?.detailedInfo),
  source: text(({ change }) => change.origin?.source),
  object_name: text(({ change }) => change.origin?.name),
  object_uid: text(({ change }) => change.origin?.uid),
  failure: bytes(({ change }) => change.failure?.info),
  error_kind: text(({ change }) => change.failure?.errorKind)
}

const specColumns: Record<string, Column<StoredSpec>> = {
  digest: text((spec) => spec.digest),
  spec: bytes((spec) => spec.bytes)
}

type Writes = Batch<ActionWrite>

const endFrom = (start: string) => `case when c.ended_at is not null then greatest(c.ended_at, ${start}) end`
const durationFrom = (start: string) => `extract(epoch from ${endFrom(start)} - ${start}) * 1000`

const newStart = "coalesce(c.started_at, now())"

// Looking first keeps a record of a known action from waiting on whoever is updating its row. Naming the keys makes
// this fail during a restore, while the tables have none, where it would otherwise add duplicates.
const insertRows = (writes: Writes, specs: Batch<StoredSpec>) => `
  insert into task_specs (digest, spec)
  select s.digest, s.spec from ${specs.table("s")} where s.digest is not null
  order by s.digest collate "C" on conflict (digest) do nothing;

  insert into actions (project, domain, run_name, name, phase, attempts, cache_status, abort_reason, created_at,
    ended_at, duration_ms, action_details, detailed_info, ${Object.keys(definitionColumns).join(", ")})
  select ${keyOf("c")}, greatest(c.phase, ${phaseNumber("QUEUED")}), greatest(c.attempts, 1), c.cache_status,
    c.abort_reason, ${newStart}, ${endFrom(newStart)}, ${durationFrom(newStart)}, '{}',
    c.detailed_info || coalesce(c.signal, ''), ${Object.keys(definitionColumns)
      .map((column) => `c.${column}`)
      .join(", ")}
  from ${writes.table("c", [...Object.keys(changeColumns), ...Object.keys(definitionColumns), "detailed_info"])}
  left join ${rowByKey("c", "phase")}
  where c.action_spec is not null and a.name is null
  order by ${keyOrder} on conflict (project, domain, run_name, name) do nothing;

  get diagnostics inserted = row_count;
  if inserted = ${writes.size} then results := array_fill(${code("inserted")}, array[inserted]); end if;`

// What follows is `applyChange` of domain/RowStatus.ts, for the stored row `a` and the change `c`.
const isLive = `not (${phaseIs("a.phase", isTerminal)})`
const refining = `(a.phase = c.phase and not ${isPresumedSql("c")} and ${compareAttemptsSql("a", "c")} = 0 and (
  a.attempts = 0 or (a.cache_status = 0 and c.cache_status <> 0)
  or (a.abort_reason is null and c.abort_reason is not null)
  or (${isLive} and (coalesce(c.started_at < a.created_at, false) or has_new_signal))))`
const start = "least(a.created_at, c.started_at)"

const assignments = `
  phase = c.phase,
  attempts = greatest(a.attempts, c.attempts, 1),
  cache_status = case when c.cache_status <> 0 and (a.cache_status = 0 or advances)
    then c.cache_status else a.cache_status end,
  created_at = case when is_open then ${start} else a.created_at end,
  ended_at = case when is_open then ${endFrom(start)} else a.ended_at end,
  duration_ms = case when is_open then ${durationFrom(start)} else a.duration_ms end,
  abort_reason = case when starts_with(a.abort_reason, '${presumedPrefix}') then c.abort_reason
    else coalesce(a.abort_reason, c.abort_reason) end,
  detailed_info = case when is_open and has_new_signal
    then coalesce(a.detailed_info, '') || c.signal else a.detailed_info end,
  updated_at = now()`

/** The row at `tid`, unless it has changed or another transaction holds it. */
const lock = (tid: string) =>
  `lateral (select ctid as tid from actions where ctid = ${tid} for no key update skip locked) locked`

// One snapshot decides all three answers, so "missing" means that there was no row. A row is written only if the version
// that was judged is the one that gets locked. If it has changed, or is locked, the write is tried again and holds up no other.
const applyChanges = (writes: Writes) => `
  with seen as materialized (
    select c.*, tid, is_new, advances, has_new_signal, advances or ${isLive} as is_open, advances or ${refining} as is_wanted
    from ${writes.table("c", Object.keys(changeColumns))} left join ${rowByKey(
      "c",
      `ctid as tid, xmin = pg_current_xact_id_if_assigned()::xid as is_new,
       phase, attempts, cache_status, abort_reason, created_at, detailed_info`
    )}, lateral (
      select ${advancesSql("a", "c")} as advances,
        coalesce(position(c.signal in coalesce(a.detailed_info, '')) = 0, false) as has_new_signal
      offset 0
    ) verdict
  ), applied as (
    update actions a set ${assignments}
    from seen c, ${lock("c.tid")}
    where is_wanted and locked.tid = c.tid and a.ctid = locked.tid
    returning c.position
  )
  select array_agg(case
    when tid is null then ${code("missing")}
    when is_new then ${code("inserted")}
    when not is_wanted then ${code("stale")}
    when position in (select position from applied) then ${code("applied")}
    else ${code("busy")} end order by position)
  into results from seen;`

// Starting a statement is most of what a lone write costs, and this one is half the size of `applyChanges`. It covers
// the usual case, and leaves every other alone.
const advance = (write: Writes) => `
  update actions a set ${assignments}
  from ${write.table("c", Object.keys(changeColumns))},
    (select true as advances, true as is_open, false as has_new_signal) verdict
  where a.ctid = (
    select locked.tid from ${write.table("k", Object.keys(keys))} join ${rowByKey("k", "ctid as tid")}, ${lock("a.tid")})
    and c.signal is null and ${advancesSql("a", "c")};
  if found then results := '{${code("applied")}}'; end if;`

const noteOrigins = (writes: Writes) => `
  insert into flyte_recorder_origins (source, project, domain, run_name, name, object_name, object_uid)
  select c.source, ${keyOf("c")}, c.object_name, c.object_uid
  from ${writes.table("c", [...Object.keys(keys), "source", "object_name", "object_uid"])}
  where c.source is not null and results[c.position] <> ${code("missing")}
  order by ${keyOrder} on conflict do nothing;`

const failedAttempt = "coalesce(nullif(c.attempts, 0), greatest(a.attempts, 1))"

// `forAttempt` of domain/RowEncoding.ts: field 2, as a varint of five bytes.
const attemptField = `(select '\\x10' || string_agg(
    set_byte('\\x00', 0, failed.attempt >> 7 * place & 127 | case when place < 4 then 128 else 0 end), '' order by place)
  from generate_series(0, 4) place)`

const keepFailures = (writes: Writes) => `
  for failed in
    select c.*, ${failedAttempt} as attempt from ${writes.table("c", [...Object.keys(keys), "phase", "attempts", "failure", "error_kind"])}
    join ${rowByKey("c", "phase, attempts")}
    where c.failure is not null
      and (${compareAttemptsSql("a", "c")} < 0 or (${compareAttemptsSql("a", "c")} = 0 and a.phase = c.phase))
      and not exists (select from action_events e
        where (${keyOf("e")}, e.attempt, e.phase) = (${keyOf("c")}, ${failedAttempt}, c.phase))
    order by ${keyOrder}
  loop
    insert into action_events (project, domain, run_name, name, attempt, phase, version, info, error_kind)
    values (${keyOf("failed")}, failed.attempt, failed.phase, ${reportedEventVersion},
      failed.failure || case when failed.attempts = 0 then ${attemptField} else '' end, failed.error_kind)
    on conflict do nothing;
    if results[failed.position] = ${code("stale")} then results[failed.position] := ${code("applied")}; end if;
  end loop;`

const announce = (writes: Writes) => `
  perform ${notifyAction("c")}, case when c.name = '${rootName}' then ${notifyRun("c")} end
  from ${writes.table("c", Object.keys(keys))} where results[c.position] >= ${code("applied")};`

/** Applies writes in one commit, and returns a digit for each one's outcome. */
const writeFunction = (name: string, batchOf: BatchOf, withoutRecords: (writes: Writes) => string = () => "null;") => {
  const [writes, specs] = [batchOf("write", writeColumns), batchOf("spec", specColumns)]
  const { call, ...definition } = batchFunction({
    name,
    parameters: [...writes.declarations, ...specs.declarations],
    returns: "text",
    declare: "results integer[]; inserted integer; failed record;",
    body: `
      if ${writes.hasAny("action_type")} then ${insertRows(writes, specs)} else ${withoutRecords(writes)} end if;
      if results is null then ${applyChanges(writes)} end if;
      if ${writes.hasAny("source")} then ${noteOrigins(writes)} end if;
      if ${writes.hasAny("failure")} then ${keepFailures(writes)} end if;
      if ${code("applied")} <= any(results) and ${canNotify} then ${announce(writes)} end if;
      return array_to_string(results, '');`
  })
  const statement = (items: ReadonlyArray<ActionWrite>) => {
    // A spec that many records share is sent once.
    const distinct = new Map<string, StoredSpec>()
    for (const { definition } of items) if (definition?.spec) distinct.set(definition.spec.digest, definition.spec)
    return { text: call, values: [...writes.encode(items), ...specs.encode([...distinct.values()])] }
  }
  return { ...definition, statement }
}

const [writeOne, writeMany] = [writeFunction("write_action", one, advance), writeFunction("write_actions", many)]

/** The functions that write `actions`. */
export const writeFunctions = [writeOne, writeMany]

/** The call that applies these writes. */
export const writeStatement = (items: ReadonlyArray<ActionWrite>) =>
  (items.length === 1 ? writeOne : writeMany).statement(items)

/** The outcomes that a `writeStatement` returned. */
export const decodeOutcomes = (digits: string): Array<Outcome> =>
  Array.from(digits, (digit) => Arr.unsafeGet(outcomes, Number(digit)))
