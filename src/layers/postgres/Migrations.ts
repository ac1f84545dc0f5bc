import type { SqlClient } from "@effect/sql/SqlClient"
import type { SqlError } from "@effect/sql/SqlError"
import { Effect, Schedule, Schema } from "effect"
import { DatabaseSetupFailed } from "./Database.js"
import { createFlyteTables, findColumns, schemaProblems } from "./FlyteTables.js"
import { readFunctions, readIndexes } from "./ReadSchema.js"
import { selectRows } from "./SelectRows.js"
import { sqlStateOf } from "./SqlFailure.js"
import { inTransaction } from "./Transaction.js"
import { writeFunctions } from "./WriteActions.js"
import { writeEvents } from "./WriteEvents.js"

/** The changes to the recorder's own tables. Version n is the nth; a released one is never edited. */
const migrations: ReadonlyArray<ReadonlyArray<string>> = [
  [
    `create table flyte_recorder_origins (
      source text not null, project text not null, domain text not null, run_name text not null, name text not null,
      object_name text not null, object_uid text not null,
      primary key (source, project, domain, run_name, name))`,
    `create table flyte_recorder_pruned_specs (
      digest text primary key, spec bytea not null, pruned_at timestamptz not null default now())`,
    ...readFunctions
  ]
]

/** The advisory lock under which Flyte migrates. */
const flyteLock = 5432

/** The recorder's own lock. Flyte's is a session lock taken through a pool, which can outlive its migration. */
const recorderLock = 725_700_001

/** `pg_current_xact_id_if_assigned` and `pg_current_snapshot` came with Postgres 13. */
const oldestPostgres = 13

const FoundColumn = Schema.Tuple(
  Schema.String,
  Schema.String,
  Schema.String,
  Schema.Boolean,
  Schema.NullOr(Schema.Number)
)
const OneNumber = Schema.Tuple(Schema.Number)

const runAll = (sql: SqlClient, statements: ReadonlyArray<string>) =>
  Effect.forEach(statements, (statement) => sql.unsafe(statement), { discard: true })

/** Fails, naming each difference, unless the database has Flyte's tables as the recorder knows them. Changes nothing. */
export const checkSchema = (sql: SqlClient): Effect.Effect<void, DatabaseSetupFailed | SqlError> =>
  Effect.gen(function* () {
    const problems = schemaProblems(yield* selectRows(sql, FoundColumn, findColumns))
    if (problems.length === 0) return
    return yield* new DatabaseSetupFailed({
      message: `the database does not have the Flyte 2 tables that this release knows: ${problems.join("; ")}`
    })
  })

/** In any other encoding, some names that users give could never be stored. */
const encodings = ["UTF8", "SQL_ASCII"]

const checkServer = (sql: SqlClient) =>
  Effect.gen(function* () {
    const settings = "select current_setting('server_version_num')::integer / 10000, current_setting('server_encoding')"
    for (const [major, encoding] of yield* selectRows(sql, Schema.Tuple(Schema.Number, Schema.String), settings)) {
      if (major < oldestPostgres) {
        return yield* new DatabaseSetupFailed({
          message: `Postgres ${major} is too old: ${oldestPostgres} or later is needed`
        })
      }
      if (!encodings.includes(encoding)) {
        return yield* new DatabaseSetupFailed({ message: `the database's encoding is ${encoding}, and must be UTF8` })
      }
    }
  })

const createTablesIfNone = (sql: SqlClient) =>
  Effect.gen(function* () {
    const isEmpty = Effect.map(selectRows(sql, FoundColumn, findColumns), (columns) => columns.length === 0)
    if (!(yield* isEmpty)) return
    yield* sql.unsafe(`select pg_advisory_xact_lock(${flyteLock})`)
    if (!(yield* isEmpty)) return
    yield* runAll(sql, [...createFlyteTables, ...readIndexes.map(({ name, on }) => `create index ${name} on ${on}`)])
  })

/** `if not exists` would still need the right to create, which a user who only records may lack. */
const createIfAbsent = (
  sql: SqlClient,
  lookUp: "to_regclass" | "to_regproc",
  { definition, name }: { readonly name: string; readonly definition: string }
) =>
  Effect.flatMap(sql.unsafe(`select 1 where ${lookUp}($1) is null`, [name]), (absent) =>
    runAll(sql, absent.length > 0 ? [definition] : [])
  )

const applyOwnMigrations = (sql: SqlClient) =>
  Effect.gen(function* () {
    yield* createIfAbsent(sql, "to_regclass", {
      name: "flyte_recorder_migrations",
      definition: `create table flyte_recorder_migrations (
        version integer primary key, applied_at timestamptz not null default now())`
    })
    const applied = (yield* selectRows(sql, OneNumber, "select version from flyte_recorder_migrations")).flat()
    const unknown = applied.find((version) => version > migrations.length)
    if (unknown !== undefined) {
      return yield* new DatabaseSetupFailed({
        message: `flyte_recorder_migrations has version ${unknown}, from a newer flyte-recorder than this one`
      })
    }
    for (const [index, statements] of migrations.entries()) {
      if (applied.includes(index + 1)) continue
      yield* runAll(sql, [...statements, `insert into flyte_recorder_migrations (version) values (${index + 1})`])
    }
  })

/** Flyte commits its migrations one by one, so for a moment its tables may lack a column, or appear under our hands. */
const whileFlyteMigrates = Schedule.intersect(Schedule.spaced("250 millis"), Schedule.recurs(4))
const mayBeFlyteMigrating = (error: DatabaseSetupFailed | SqlError) =>
  error._tag === "DatabaseSetupFailed" || ["42P07", "23505"].includes(sqlStateOf(error) ?? "")

/**
 * Makes the database ready for recording. Safe when replicas, or Flyte, start at the same moment. On tables that exist
 * it takes no lock and builds no index.
 */
export const migrate = (
  sql: SqlClient,
  { mayCreateTables = true } = {}
): Effect.Effect<void, DatabaseSetupFailed | SqlError> =>
  inTransaction(
    sql,
    Effect.gen(function* () {
      // Each look at the catalogue must see what the lock's last holder committed.
      yield* sql.unsafe("set transaction isolation level read committed")
      yield* sql.unsafe(`select pg_advisory_xact_lock(${recorderLock})`)
      yield* checkServer(sql)
      if (mayCreateTables) yield* createTablesIfNone(sql)
      yield* checkSchema(sql)
      yield* applyOwnMigrations(sql)
      yield* Effect.forEach([...writeFunctions, writeEvents], (write) => createIfAbsent(sql, "to_regproc", write))
    })
  ).pipe(Effect.retry({ schedule: whileFlyteMigrates, while: mayBeFlyteMigrating }))

/** The names of the read indexes that are absent, or were left invalid by an interrupted build. */
export const missingIndexes = (sql: SqlClient): Effect.Effect<ReadonlyArray<string>, SqlError> =>
  selectRows(
    sql,
    Schema.Tuple(Schema.String),
    `select name from unnest($1::text[]) as name
     where not exists (select from pg_index where indexrelid = to_regclass(name) and indisvalid)`,
    [readIndexes.map(({ name }) => name)]
  ).pipe(Effect.map((rows) => rows.flat()))

/** Builds the missing read indexes without blocking writes, and gives their names. */
export const buildIndexes = (sql: SqlClient): Effect.Effect<ReadonlyArray<string>, SqlError> =>
  Effect.tap(missingIndexes(sql), (missing) =>
    Effect.forEach(
      readIndexes.filter(({ name }) => missing.includes(name)),
      ({ name, on }) =>
        Effect.zipRight(
          Effect.annotateLogs(Effect.logInfo("Building an index"), { index: name }),
          runAll(sql, [`drop index concurrently if exists ${name}`, `create index concurrently ${name} on ${on}`])
        )
    )
  )
