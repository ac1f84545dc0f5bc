import { Effect } from "effect"

/** Calls back when it is the caller's turn, and gives the function that ends the turn, or the wait for it. */
export type Line = (onTurn: () => void) => () => void

/** So many turns at a time, in order. Effect's semaphore wakes every waiter on each release: too slow for thousands. */
export const makeLine = (limit: number): Line => {
  const waiting = new Set<() => void>()
  let running = 0
  const admit = () => {
    for (const start of waiting) {
      if (running === limit) return
      waiting.delete(start)
      running++
      start()
    }
  }
  return (onTurn) => {
    waiting.add(onTurn)
    admit()
    return () => {
      if (waiting.delete(onTurn)) return
      running--
      admit()
    }
  }
}

/** Runs an effect when it has a turn. */
export type Turns = <A, E, R>(effect: Effect.Effect<A, E, R>) => Effect.Effect<A, E, R>

/** So many effects at a time, in order. */
export const makeTurns = (limit: number): Turns => {
  const line = makeLine(limit)
  return (effect) =>
    Effect.suspend(() => {
      const turn = Effect.unsafeMakeLatch()
      const ask = Effect.sync(() => line(() => turn.unsafeOpen()))
      return Effect.acquireUseRelease(ask, () => turn.whenOpen(effect), Effect.sync)
    })
}
