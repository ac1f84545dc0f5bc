import { Data, Effect } from "effect"

/** A bug, as a failure that can be logged and tried again. */
export class Defect extends Data.TaggedError("Defect")<{ readonly message: string }> {}

/** For the watcher's loops: one that died in silence would be the very fault that the watcher exists to prevent. */
export const survivingDefects = <A, E, R>(effect: Effect.Effect<A, E, R>): Effect.Effect<A, E | Defect, R> =>
  Effect.catchAllDefect(effect, (defect) => new Defect({ message: String(defect) }))
