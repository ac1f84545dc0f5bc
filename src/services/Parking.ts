import { Effect, Schedule, type Scope } from "effect"
import { probing } from "./Backoff.js"

/** How many parked items one probe tries while nothing succeeds. */
const probeSize = 8

/** This many distinct items failing, with no success in between, is an outage and not a few bad items. */
const outageThreshold = 32

/** Holds what has failed until it is worth another try. Nothing is ever given up. */
export interface Parking<A> {
  /** Notes a failed try. */
  readonly failed: (item: A) => void
  /** Notes a successful try. One that shows a recovery releases all that is parked. */
  readonly succeeded: (item: A) => void
  readonly park: (item: A) => void
  /** Takes an item out, because its owner tries it anyway. */
  readonly remove: (item: A) => void
  readonly isOutage: () => boolean
  /** Whether nothing that has failed is still waiting for a success. */
  readonly isClear: () => boolean
}

/**
 * One schedule serves every parked item, so the load on a service that is down does not grow with the backlog: each
 * step releases a few as probes, or all if something has succeeded since the step before.
 */
export const make = <A>(release: (item: A) => void): Effect.Effect<Parking<A>, never, Scope.Scope> =>
  Effect.gen(function* () {
    const parked = new Set<A>()
    const failing = new Set<A>()
    const failedSinceSuccess = new Set<A>()
    const hasParked = Effect.unsafeMakeLatch(false)
    let succeededSinceStep = false
    // At most one full release per step, or items that always fail would be tried after each success of another.
    let mayReleaseAll = true

    const releaseUpTo = (count: number) => {
      for (const item of parked) {
        if (count-- === 0) break
        parked.delete(item)
        release(item)
      }
    }

    const step = Effect.sync(() => {
      releaseUpTo(succeededSinceStep ? Infinity : probeSize)
      mayReleaseAll = !succeededSinceStep
      succeededSinceStep = false
      if (failing.size === 0) hasParked.unsafeClose()
      return failing.size > 0
    })

    yield* hasParked.await.pipe(
      Effect.zipRight(
        Effect.schedule(
          step,
          Schedule.whileInput(probing, (again) => again !== false)
        )
      ),
      Effect.forever,
      Effect.interruptible,
      Effect.forkScoped
    )

    const isOutage = () => failedSinceSuccess.size >= outageThreshold

    return {
      failed: (item) => {
        failing.add(item)
        if (!isOutage()) failedSinceSuccess.add(item)
      },
      succeeded: (item) => {
        succeededSinceStep = true
        if (failing.size === 0) return
        const hasRecovered = failing.delete(item) || isOutage()
        failedSinceSuccess.clear()
        if (!hasRecovered || !mayReleaseAll) return
        mayReleaseAll = false
        releaseUpTo(Infinity)
      },
      park: (item) => {
        parked.add(item)
        hasParked.unsafeOpen()
      },
      remove: (item) => void parked.delete(item),
      isOutage,
      isClear: () => failing.size === 0
    }
  })
