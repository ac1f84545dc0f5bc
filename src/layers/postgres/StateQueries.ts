import type { SqlClient } from "@effect/sql/SqlClient"
import type { SqlError } from "@effect/sql/SqlError"
import { Effect, Schema } from "effect"
import type { ActionId } from "../../domain/ActionId.js"
import { Limits } from "../../domain/Limits.js"
import { isFailure, isTerminal, phaseOf } from "../../domain/Phase.js"
import type { OpenAction, StoredState } from "../../domain/Report.js"
import { keyOf, keyParameters, keysTable, rowByKey } from "./KeySql.js"
import { isPresumedSql, phaseIs } from "./PhaseSql.js"
import { selectRows } from "./SelectRows.js"

const StateRow = Schema.Tuple(Schema.Number, Schema.Number, Schema.Number, Schema.Boolean, Schema.Boolean)

const statesSql = `
  select k.position::integer, a.phase, a.attempts, ${isPresumedSql("a")},
    ${phaseIs("a.phase", isFailure)} and exists (select from action_events e
      where (${keyOf("e")}, e.attempt, e.phase) = (${keyOf("k")}, greatest(a.attempts, 1), a.phase) offset 0)
  from ${keysTable} join ${rowByKey("k", "phase, attempts, abort_reason")}`

/** The state of each action's row. It needs only Flyte's tables, and writes nothing. */
export const selectStates = (
  sql: SqlClient,
  ids: ReadonlyArray<ActionId>
): Effect.Effect<ReadonlyArray<StoredState | undefined>, SqlError> =>
  Effect.map(selectRows(sql, StateRow, statesSql, keyParameters(ids)), (rows) => {
    const states = ids.map((): StoredState | undefined => undefined)
    for (const [position, phase, attempts, presumed, explained] of rows) {
      states[position - 1] = { phase: phaseOf(phase), attempts, presumed, explained }
    }
    return states
  })

const OriginRow = Schema.Tuple(
  Schema.String,
  Schema.String,
  Schema.String,
  Schema.String,
  Schema.String,
  Schema.String,
  Schema.Boolean
)

// A note is of no use once its row has ended. Dropping it here keeps that work off the write path, and also covers
// rows that Flyte ended.
const originsSql = `
  with page as materialized (
    select o.*, coalesce(not (${phaseIs("a.phase", isTerminal)}), false) as is_open
    from (
      select ctid as tid, * from flyte_recorder_origins o
      where o.source = $1 and (o.source, ${keyOf("o")}) > ($1, $2, $3, $4, $5)
      order by o.source, ${keyOf("o")} limit ${Limits.actionsPerCheck}
    ) o left join ${rowByKey("o", "phase")}
  ), dropped as (
    delete from flyte_recorder_origins where ctid = any(array(
      select ctid from flyte_recorder_origins
      where ctid = any(array(select tid from page where not is_open)) for update skip locked))
  )
  select ${keyOf("page")}, object_name, object_uid, is_open from page order by ${keyOf("page")}`

/** The next open rows that a source reported. `run` executes one statement. */
export const selectOpen = <E>(
  run: <A>(query: (sql: SqlClient) => Effect.Effect<A, SqlError>) => Effect.Effect<A, E>,
  source: string,
  after: ActionId = { project: "", domain: "", run: "", name: "" }
): Effect.Effect<ReadonlyArray<OpenAction>, E> =>
  run((sql) =>
    selectRows(sql, OriginRow, originsSql, [source, after.project, after.domain, after.run, after.name])
  ).pipe(
    Effect.flatMap((rows) => {
      const page = rows.map(([project, domain, run, name, objectName, uid, isOpen]) => ({
        action: { id: { project, domain, run, name }, name: objectName, uid },
        isOpen
      }))
      const open = page.filter(({ isOpen }) => isOpen).map(({ action }) => action)
      const last = page.at(-1)
      return open.length > 0 || last === undefined ? Effect.succeed(open) : selectOpen(run, source, last.action.id)
    })
  )
