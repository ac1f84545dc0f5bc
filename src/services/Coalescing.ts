import { Array as Arr, Effect } from "effect"
import { actionKey } from "../domain/ActionId.js"
import type { RowChange } from "../domain/Rows.js"
import { supersedes } from "../domain/RowStatus.js"
import type { ForMany } from "./Batching.js"

/**
 * Leaves out each change that the next one for its action supersedes, and gives it that one's outcome. A stream that has
 * fallen behind then costs one commit for an action, not one for each of its phases.
 */
export const coalescing =
  <A, E>(update: ForMany<RowChange, A, E>): ForMany<RowChange, A, E> =>
  (changes) => {
    if (changes.length === 1) return update(changes)
    const needed: Array<RowChange> = []
    const lastPlaces = new Map<string, number>()
    const places = changes.map((change) => {
      const key = actionKey(change.id)
      const last = lastPlaces.get(key)
      const place = last !== undefined && supersedes(change, Arr.unsafeGet(needed, last)) ? last : needed.length
      needed[place] = change
      lastPlaces.set(key, place)
      return place
    })
    return Effect.map(update(needed), (outcomes) => places.map((place) => Arr.unsafeGet(outcomes, place)))
  }
