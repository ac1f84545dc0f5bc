import { Data, Effect } from "effect"

/** All that a caller is told of a bug. Its text may hold what the caller must not see. */
export const internalError = "internal error; the server's log has the cause"

/** A bug, as a failure that can be logged and tried again. */
export class Defect extends Data.TaggedError("Defect")<{ readonly message: string }> {}

/** For the watcher's loops: one that died in silence would be the very fault that the watcher exists to prevent. */
export const survivingDefects = <A, E, R>(effect: Effect.Effect<A, E, R>): Effect.Effect<A, E | Defect, R> =>
  Effect.catchAllDefect(effect, (defect) => new Defect({ message: String(defect) }))
