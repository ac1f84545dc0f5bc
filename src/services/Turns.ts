import { Effect } from "effect"

/** Runs an effect when it has a turn. */
export type Turns = <A, E, R>(effect: Effect.Effect<A, E, R>) => Effect.Effect<A, E, R>

/** So many effects at a time, in order. Effect's semaphore wakes every waiter on each release: too slow for thousands. */
export const makeTurns = (limit: number): Turns => {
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
  return (effect) =>
    Effect.suspend(() => {
      const turn = Effect.unsafeMakeLatch()
      const start = () => turn.unsafeOpen()
      const ask = Effect.sync(() => (waiting.add(start), admit()))
      const leave = Effect.sync(() => void (waiting.delete(start) || (running--, admit())))
      return Effect.acquireUseRelease(
        ask,
        () => turn.whenOpen(effect),
        () => leave
      )
    })
}
