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

/** The ids of `keyParameters` as the table `k`, numbered from 1 in `position`. */
export const keysTable = `unnest($1::text[], $2::text[], $3::text[], $4::text[])
  with ordinality as k (project, domain, run_name, name, position)`

/**
 * Follows `join` or `left join`: the row of `actions`, as `a`, whose key is in `alias`.
 *
 * Written as an ordered seek because only the primary key can serve that. For plain equality the planner also weighs
 * the indexes that start with the run, and with stale statistics it scans the whole run for each key.
 */
export const rowByKey = (alias: string, columns = "*"): string => `lateral (
    select ${columns === "*" ? "*" : `${keyOf("actions")}, ${columns}`} from actions
    where (${keyOf("actions")}) >= (${keyOf(alias)}) order by ${keyOf("actions")} limit 1
  ) a on (${keyOf("a")}) = (${keyOf(alias)})`
