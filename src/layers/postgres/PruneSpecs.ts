/**
 * A writer inserts its spec with ON CONFLICT DO NOTHING, which locks nothing, and its row afterwards. So a spec that no
 * row uses may be about to be used, and deleting it is decided inside one open transaction:
 *
 * 1. Delete the unused specs. Readers still see them, and a writer that now inserts one waits for the outcome.
 * 2. Outwait the writers that had passed their spec already, read every row again, and put back what is now used.
 * 3. Commit. Roll back instead as soon as a writer waits, so that it is held up for one statement at most.
 *
 * A crash is a rollback. Flyte's spec and row are two transactions, and nothing shows a Flyte that stalls between them
 * for longer than all this takes. For that, a copy is kept for a day, and the next prune restores it if a row needs it.
 */
import { fromBinary } from "@bufbuild/protobuf"
import type { SqlClient } from "@effect/sql/SqlClient"
import type { SqlError } from "@effect/sql/SqlError"
import { Data, Duration, Effect, Either, Schedule, Schema, Stream } from "effect"
import { runKey } from "../../domain/ActionId.js"
import { RunInfoSchema } from "../../domain/idl/flyteidl2/workflow/run_info_pb.js"
import { keyOf } from "./KeySql.js"
import { after, batchRows, pages, transaction } from "./PruneSql.js"
import { selectRows } from "./SelectRows.js"

/** A writer needs a spec that is being deleted, or one has kept its transaction open for too long. */
class GaveWay extends Data.TaggedError("GaveWay") {}

/** How long Flyte is given between its spec and its row. It needs a few milliseconds. */
export const defaultGrace = Duration.seconds(2)

const longestWait = "30 seconds"
const polling = Schedule.spaced("25 millis")
const retries = 2
const rowsPerPage = 5_000
const keptFor = "1 day"

const Text = Schema.Tuple(Schema.String)

/** The digest is field 1, tag 10, and encoders put it first. Any other `RunInfo` is fetched whole. */
const infoWithDigest = `case
  when length(detailed_info) < 2 then ''
  when get_byte(detailed_info, 0) = 10 and get_byte(detailed_info, 1) < 128
    then substring(detailed_info for 2 + get_byte(detailed_info, 1))
  else coalesce(detailed_info, '') end`

const UseRow = Schema.Tuple(
  Schema.String,
  Schema.String,
  Schema.String,
  Schema.String,
  Schema.Array(Schema.Uint8ArrayFromSelf)
)

/** Wraps each statement of a walk: in a transaction of its own, or in a check of the one that is open. */
type Around<E> = <A>(statement: Effect.Effect<A, SqlError>) => Effect.Effect<A, E | SqlError>

const usedDigests = <E>(sql: SqlClient, around: Around<E>, exceptRuns: ReadonlySet<string> = new Set()) =>
  pages((last: typeof UseRow.Type | undefined) => {
    const key = last?.slice(0, 4) ?? []
    const statement = `
      select project, domain, run_name, max(name), array_agg(distinct info) from (
        select ${keyOf("actions")}, ${infoWithDigest} as info from actions where ${after(keyOf("actions"), key)}
        order by ${keyOf("actions")} limit ${rowsPerPage}
      ) page group by 1, 2, 3 order by 1, 2, 3`
    return around(selectRows(sql, UseRow, statement, key))
  }).pipe(
    Stream.runFold(new Set<string>(), (used, rows) => {
      for (const [project, domain, run, , infos] of rows) {
        if (exceptRuns.has(runKey({ project, domain, run }))) continue
        // A row that cannot be decoded leads no reader to a spec.
        for (const info of infos) Either.try(() => used.add(fromBinary(RunInfoSchema, info).taskSpecDigest))
      }
      return used
    })
  )

/** Sums what `use` gives for each page of a table's digests. */
const overDigests = <E>(
  sql: SqlClient,
  table: string,
  around: Around<E>,
  use: (digests: ReadonlyArray<string>) => Effect.Effect<number, SqlError>
) =>
  pages((last: typeof Text.Type | undefined) => {
    const statement = `select digest from ${table} where ${after("digest", last ?? [])} order by 1 limit ${batchRows}`
    return around(selectRows(sql, Text, statement, last))
  }).pipe(
    Stream.mapEffect((rows) => around(use(rows.flat()))),
    Stream.runSum
  )

const apart =
  (sql: SqlClient): Around<never> =>
  (statement) =>
    transaction(sql, statement)

/** The number of specs that nothing would use without these runs, which are given by `runKey`. */
export const countUnused = (sql: SqlClient, withoutRuns: ReadonlySet<string>): Effect.Effect<number, SqlError> =>
  Effect.flatMap(usedDigests(sql, apart(sql), withoutRuns), (used) =>
    overDigests(sql, "task_specs", apart(sql), (digests) =>
      Effect.succeed(digests.filter((digest) => !used.has(digest)).length)
    )
  )

/** Deletes the specs that nothing uses, and gives their number; nothing if it had to give way to writers each time. */
export const deleteUnused = (
  sql: SqlClient,
  grace: Duration.DurationInput
): Effect.Effect<number | undefined, SqlError> => {
  const change = (statement: string, digests: ReadonlyArray<string>) =>
    Effect.map(selectRows(sql, Text, `${statement} returning digest`, [digests]), (rows) => rows.length)

  const restoreUsed = <E>(around: Around<E>, used: ReadonlySet<string>) =>
    overDigests(sql, "flyte_recorder_pruned_specs", around, (digests) =>
      change(
        `with dropped as (
          delete from flyte_recorder_pruned_specs where digest = any($1) returning digest, spec)
        insert into task_specs (digest, spec) select digest, spec from dropped on conflict do nothing`,
        digests.filter((digest) => used.has(digest))
      )
    )

  const dropOldCopies = overDigests(sql, "flyte_recorder_pruned_specs", apart(sql), (digests) =>
    change(
      `delete from flyte_recorder_pruned_specs where digest = any($1) and pruned_at < now() - interval '${keptFor}'`,
      digests
    )
  )

  const locks = (condition: string) =>
    Effect.map(selectRows(sql, Text, `select virtualtransaction from pg_locks where ${condition}`), (rows) =>
      rows.flat()
    )
  const giveWay = Effect.flatMap(
    locks("not granted and transactionid = pg_current_xact_id_if_assigned()::xid"),
    (waiting) => (waiting.length > 0 ? new GaveWay() : Effect.void)
  )
  const givingWay: Around<GaveWay> = (statement) => Effect.zipLeft(statement, giveWay)

  const writers = locks(`mode = 'RowExclusiveLock' and pid is distinct from pg_backend_pid()
    and relation in ('actions'::regclass, 'task_specs'::regclass)
    and database = (select oid from pg_database where datname = current_database())`)
  const outwaitWriters = Effect.gen(function* () {
    yield* Effect.repeat(giveWay, Schedule.upTo(polling, grace))
    const open = new Set(yield* writers)
    yield* Effect.repeat(givingWay(writers), { schedule: polling, while: (now) => now.some((id) => open.has(id)) })
  }).pipe(Effect.timeoutFail({ duration: Duration.sum(grace, longestWait), onTimeout: () => new GaveWay() }))

  const deleteExcept = (used: ReadonlySet<string>) =>
    Effect.gen(function* () {
      const deleted = yield* overDigests(sql, "task_specs", givingWay, (digests) =>
        change(
          `with deleted as (delete from task_specs where digest = any($1) returning digest, spec)
          insert into flyte_recorder_pruned_specs (digest, spec) select digest, spec from deleted
          on conflict (digest) do update set pruned_at = now()`,
          digests.filter((digest) => !used.has(digest))
        )
      )
      if (deleted === 0) return 0
      yield* outwaitWriters
      const restored = yield* restoreUsed(givingWay, yield* usedDigests(sql, givingWay))
      return Math.max(0, deleted - restored)
    })

  return Effect.gen(function* () {
    const used = yield* usedDigests(sql, apart(sql))
    yield* restoreUsed(apart(sql), used)
    yield* dropOldCopies
    return yield* transaction(sql, deleteExcept(used))
  }).pipe(
    Effect.retry({ times: retries, while: (error) => error._tag === "GaveWay" }),
    Effect.catchTag("GaveWay", () => Effect.succeed(undefined))
  )
}
