import { Effect, type Scope } from "effect"

/** Tells listeners in this process that something has changed. */
export interface Hints<A> {
  readonly announce: (hint: A) => void
  readonly listen: (onHint: (hint: A) => void) => Effect.Effect<void, never, Scope.Scope>
}

/** Hints with no listener yet. */
export const make = <A>(): Hints<A> => {
  const listeners = new Set<{ readonly onHint: (hint: A) => void }>()
  return {
    announce: (hint) => {
      for (const { onHint } of listeners) onHint(hint)
    },
    listen: (onHint) =>
      Effect.suspend(() => {
        const listener = { onHint }
        listeners.add(listener)
        return Effect.addFinalizer(() => Effect.sync(() => listeners.delete(listener)))
      })
  }
}
