import type { ActionId } from "../../domain/ActionId.js"
import { textArray } from "./PgArray.js"

/** The primary key of `actions`, as the columns of an alias. */
export const keyOf = (alias: string): string => `${alias}.project, ${alias}.domain, ${alias}.run_name, ${alias}.name`

/** A batch of ids as the parameters $1 to $4. */
export const keyParameters = (ids: ReadonlyArray<ActionId>): Array<Buffer> => [
  textArray(ids.map((id) => id.project)),
  textArray(ids.map((id) => id.domain)),
  textArray(ids.map((id) => id.run)),
  textArray(ids.map((id) => id.name))
]

/**
 * The ids of `keyParameters` as the table `k`, numbered from 1 in `position`. The selects hide how many there are. If
 * Postgres saw that there is only one, it would find its kept plan too costly, and plan anew at each call.
 */
export const keysTable = `unnest((select $1::text[]), (select $2::text[]), (select $3::text[]), (select $4::text[]))
  with ordinality as k (project, domain, run_name, name, position)`

/**
 * Always true of a row of `actions`, at no cost, but the planner must expect each row that it tests to be dear. It then
 * prefers the index that visits the fewest to one that is narrower, or in the table's order. No index holds `attempts`,
 * so none spares it the row. Settings could not do this for a plain statement behind a pooler.
 */
export const seemsCostly = `case when attempts = attempts then true
  else (select count(*) from generate_series(1, 100) n where n > attempts) >= 0 end`

/**
 * Follows `join` or `left join`: the row of `actions`, as `a`, whose key is in `alias`.
 *
 * Written as an ordered seek because the primary key serves that best. For plain equality the planner also weighs
 * the indexes that start with the run, and with stale statistics it scans the whole run for each key. Where most
 * runs are small it would do so for the seek too, were it not for `seemsCostly`.
 */
export const rowByKey = (alias: string, columns = "*"): string => `lateral (
    select ${columns === "*" ? "*" : `${keyOf("actions")}, ${columns}`} from actions
    where (${keyOf("actions")}) >= (${keyOf(alias)}) and ${seemsCostly} order by ${keyOf("actions")} limit 1
  ) a on (${keyOf("a")}) = (${keyOf(alias)})`
