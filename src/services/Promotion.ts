import { Effect, type Scope } from "effect"
import { LRUCache } from "lru-cache"
import { type ActionId, actionKey } from "../domain/ActionId.js"
import type { TaskAction } from "../domain/TaskAction.js"
import { survivingDefects } from "./Defect.js"
import * as FailureLog from "./FailureLog.js"
import * as Parking from "./Parking.js"
import { RunService } from "./RunService.js"

/** The parents without a row that are remembered. One that is forgotten gets RUNNING from its own TaskAction. */
const absentParentsLimit = 10_000

const callsInFlight = 256

/**
 * A child proves that its parent is running, often before the parent's TaskAction says so. Gives the function to call
 * when an action's first record is committed. Children that arrive together cost their parent one update.
 */
export const make: Effect.Effect<(action: TaskAction) => void, never, RunService | Scope.Scope> = Effect.gen(
  function* () {
    const runs = yield* RunService
    const log = FailureLog.make("promotion", "A parent could not be set to RUNNING, and will be tried again")
    /** The parents to promote, by key; those that are `due` are not parked. */
    const parents = new Map<string, ActionId>()
    const due = new Set<string>()
    const absent = new LRUCache<string, true>({ max: absentParentsLimit })
    /** The actions first recorded during this round: an answer of "no row" for one of them is already out of date. */
    let arrivals: Set<string> | undefined
    const hasDue = Effect.unsafeMakeLatch(false)

    const makeDue = (key: string) => {
      due.add(key)
      hasDue.unsafeOpen()
    }
    const parking = yield* Parking.make(makeDue)

    const request = (id: ActionId) => {
      const key = actionKey(id)
      if (parents.has(key)) return
      parents.set(key, id)
      makeDue(key)
    }

    // Stating no attempt and no cache status keeps both, and the phase rule keeps a parent that has ended.
    const promote = (key: string, id: ActionId) =>
      runs.update({ id, status: { phase: "RUNNING" } }).pipe(
        Effect.as(true),
        Effect.catchTag("ActionNotFound", () => Effect.succeed(false)),
        survivingDefects,
        Effect.matchEffect({
          onSuccess: (hasRow) => {
            parents.delete(key)
            parking.succeeded(key)
            if (!hasRow && arrivals?.has(key)) request(id)
            else if (!hasRow) absent.set(key, true)
            return parking.isClear() ? log.recovered : Effect.void
          },
          onFailure: (error) => {
            parking.failed(key)
            parking.park(key)
            return log.failed(error)
          }
        })
      )

    const round = Effect.gen(function* () {
      yield* hasDue.await
      const batch = [...due].flatMap((key) => {
        const id = parents.get(key)
        return id === undefined ? [] : [promote(key, id)]
      })
      due.clear()
      hasDue.unsafeClose()
      arrivals = new Set()
      yield* Effect.all(batch, { concurrency: callsInFlight, discard: true })
      arrivals = undefined
    })
    yield* Effect.forkScoped(Effect.interruptible(Effect.forever(round)))

    return ({ definition, id }) => {
      if (definition.parent !== undefined) request({ ...id, name: definition.parent })
      if (arrivals === undefined && absent.size === 0) return
      const key = actionKey(id)
      if (parents.has(key)) arrivals?.add(key)
      if (absent.delete(key)) request(id)
    }
  }
)
