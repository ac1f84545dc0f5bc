import type { SqlClient } from "@effect/sql/SqlClient"
import type { SqlError } from "@effect/sql/SqlError"
import { Duration, Effect } from "effect"

/** How often the database is checked. A check that finds nothing to do writes nothing. */
export const INTERVAL = Duration.seconds(5)

/** Bounds both the WAL on disk and the time that recovery takes after a crash. */
const CHECKPOINT_AFTER_WAL_BYTES = 32 * 1024 * 1024

/** The thresholds are autovacuum's defaults. The floor is higher, since each of these blocks the process. */
const OVERDUE_STATEMENTS = `
  SELECT format(CASE WHEN needs_vacuum THEN 'VACUUM (ANALYZE) %s' ELSE 'ANALYZE %s' END, c.oid::regclass)
  FROM pg_class c, LATERAL (
    SELECT pg_stat_get_dead_tuples(c.oid) > 500 + 0.2 * c.reltuples OR age(c.relfrozenxid) > 200000000 AS needs_vacuum
  ) v
  WHERE c.relkind = 'r' AND (
    needs_vacuum OR c.relname <> 'pg_statistic' AND pg_stat_get_mod_since_analyze(c.oid) > 500 + 0.1 * c.reltuples
  )
  UNION ALL
  SELECT 'CHECKPOINT' FROM pg_control_checkpoint()
  WHERE pg_current_wal_insert_lsn() - redo_lsn > ${CHECKPOINT_AFTER_WAL_BYTES}`

/** Does once what autovacuum and the checkpointer would, as PGlite runs neither. */
export const runOnce = (sql: SqlClient): Effect.Effect<void, SqlError> =>
  Effect.gen(function* () {
    yield* sql`SELECT pg_stat_force_next_flush()`
    for (const [statement] of yield* sql.unsafe(OVERDUE_STATEMENTS).values) yield* sql.unsafe(String(statement))
  })

/** Keeps tables, statistics and the WAL in shape until interrupted. */
export const run = (sql: SqlClient): Effect.Effect<never> =>
  runOnce(sql).pipe(
    Effect.catchAll((error) => Effect.logWarning("Upkeep of the embedded database failed", error.cause)),
    Effect.delay(INTERVAL),
    Effect.forever
  )
