import { Effect, type Scope } from "effect"
import type { ActionId } from "../domain/ActionId.js"

/** Announces a repository's own commits to its listeners, in process. */
export interface Hints {
  readonly announce: (id: ActionId) => void
  readonly listen: (onHint: (id: ActionId) => void) => Effect.Effect<void, never, Scope.Scope>
}

/** Hints with no listener yet. */
export const make = (): Hints => {
  const listeners = new Set<{ readonly onHint: (id: ActionId) => void }>()
  return {
    announce: (id) => listeners.forEach(({ onHint }) => onHint(id)),
    listen: (onHint) =>
      Effect.suspend(() => {
        const listener = { onHint }
        listeners.add(listener)
        return Effect.addFinalizer(() => Effect.sync(() => listeners.delete(listener)))
      })
  }
}
