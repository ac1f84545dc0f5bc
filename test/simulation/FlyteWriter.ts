import { Either } from "effect"
import { phaseNumber } from "../../src/domain/Phase.js"
import { rowDefinitions } from "../../src/domain/RowEncoding.js"
import type { RowDefinition, RowStatus } from "../../src/domain/Rows.js"
import { decodeTaskAction } from "../../src/domain/TaskAction.js"
import { recordOf } from "../../src/domain/TaskActionRecord.js"
import type { StoredObject } from "../../src/layers/memory/MemoryCluster.js"
import { actionId } from "../support/Records.js"
import type { Database } from "./Database.js"
import { type Action, hasEnded, hasFailed, isPresumed, type Life, type State } from "./History.js"
import { longestDelay, type World } from "./World.js"

/** Flyte's rule goes by the phases' numbers, and attempts play no part in it. */
const accepts = (row: State, update: State) =>
  phaseNumber(row.phase) <= phaseNumber(update.phase) || hasFailed(row) || (row.phase === "PAUSED" && hasEnded(update))

/** Plays stock Flyte's watcher on the same tables: late, with calls lost for good, and with no hint to the recorder. */
export const makeFlyteWriter = (world: World, { history, state, tables }: Database) => {
  const { time } = world
  const waiting = new Map<Action, () => void>()
  const recorded = new Set<Action>()
  const labelled = new Set<Life>()
  const getsThrough = () => time.now >= state.downUntil && world.strikes("Flyte write", 0.8)

  const store = ({ key, name }: Action, definition: RowDefinition, status: RowStatus) => {
    tables.actions.set(key, { id: actionId(name), definition, status, updatedAt: time.now, revision: ++tables.commits })
    history.observe("Flyte")
  }

  const insert = (action: Action, object: StoredObject) => {
    if (!getsThrough() || action.row !== undefined) return
    const [definition] = rowDefinitions([recordOf(Either.getOrThrow(decodeTaskAction(object)))])
    const unset = { endedAt: undefined, abortReason: undefined }
    store(action, definition, { ...unset, phase: "QUEUED", attempts: 1, cacheStatus: 0, startedAt: time.now })
  }

  /** Says whether Flyte took the call for a success, as it does when no row matched. */
  const update = (action: Action, to: State, startedAt = Infinity) => {
    if (!getsThrough()) return false
    const row = tables.actions.get(action.key)
    if (row === undefined || !accepts(row.status, to)) return true
    action.wasEndedByFlyte ||= hasEnded(to) && (!hasEnded(row.status) || isPresumed(row.status))
    store(action, row.definition, {
      ...row.status,
      phase: to.phase,
      attempts: to.attempts ?? 0,
      cacheStatus: 0,
      startedAt: Math.min(row.status.startedAt, startedAt),
      endedAt: row.status.endedAt ?? (hasEnded(to) ? time.now : undefined)
    })
    return true
  }

  return (life: Life, object: StoredObject): void => {
    const { action, deletedAt, state: seen } = life
    if (labelled.has(life)) return
    if (!waiting.has(action)) {
      time.after(world.pause(longestDelay), () => {
        waiting.get(action)()
        waiting.delete(action)
      })
    }
    waiting.set(action, () => {
      // Its filter of what it has recorded also forgets.
      if (!recorded.has(action) || world.chance(0.2)) {
        recorded.add(action)
        insert(action, object)
        if (action.name !== "a0" && deletedAt === undefined) update(history.actions.get("a0"), { phase: "RUNNING" })
      }
      if (object.status === undefined && deletedAt === undefined) return
      const { attempts } = (object.status ?? {}) as { attempts?: number }
      if (update(action, { phase: seen.phase, attempts }, life.createdAt) && hasEnded(seen)) labelled.add(life)
    })
  }
}
