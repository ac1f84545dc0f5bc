import { Context, Effect, RcRef, type Scope } from "effect"
import { type ActionId, type RunId, runKey } from "../../domain/ActionId.js"
import { ActionRepository } from "../ActionRepository.js"

/** Told of an action that may have changed, or of `undefined` when any may have. */
export type OnHint = (id: ActionId | undefined) => void

/** Passes on the hints about one run, or about all, while the scope is open. */
export type HintRouter = (of: RunId | "all", onHint: OnHint) => Effect.Effect<void, never, Scope.Scope>

/**
 * Whether to listen only while streams are open, since each hint takes CPU. Other writers' hints then start a moment
 * after the first stream does. Every stream but `changes` makes up for that by reading again.
 */
export class ListensOnDemand extends Context.Reference<ListensOnDemand>()("flyte-recorder/ListensOnDemand", {
  defaultValue: (): boolean => false
}) {}

/** How long listening goes on after the last stream. Starting again costs a connection and a re-read. */
const lingering = "1 minute"

/** Listens to the repository once, for all streams. */
export const make: Effect.Effect<HintRouter, never, ActionRepository | Scope.Scope> = Effect.gen(function* () {
  const repository = yield* ActionRepository
  const listeners = new Map<string, Set<OnHint>>()
  const route: OnHint = (id) => {
    if (listeners.size === 0) return
    const concerned = id === undefined ? listeners.values() : [listeners.get("all"), listeners.get(runKey(id))]
    for (const group of concerned) group?.forEach((onHint) => onHint(id))
  }
  const listening = yield* RcRef.make({ acquire: repository.listen(route), idleTimeToLive: lingering })
  if (!(yield* ListensOnDemand)) yield* RcRef.get(listening)
  return (of, onHint) =>
    Effect.flatMap(RcRef.get(listening), () => {
      const key = of === "all" ? of : runKey(of)
      return Effect.acquireRelease(
        Effect.sync(() => void listeners.set(key, (listeners.get(key) ?? new Set<OnHint>()).add(onHint))),
        () =>
          Effect.sync(() => {
            listeners.get(key)?.delete(onHint)
            if (listeners.get(key)?.size === 0) listeners.delete(key)
          })
      )
    })
})
