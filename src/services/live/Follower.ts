import { Effect, Schedule, type Scope } from "effect"
import { type ActionId, actionKey } from "../../domain/ActionId.js"
import type { QueryError } from "../../domain/Errors.js"
import type { OnHint } from "./HintRouter.js"
import { takeOldest } from "./Inbox.js"

/** The longest that a change goes unseen when its hint is lost. */
const pollInterval = "2 seconds"

/** The most actions that may wait for a re-read, or for one reader of an unbounded set of actions. */
export const maxBacklog = 100_000

/** How long a failed read waits, so that streams do not press on a database that is down. */
const retryDelay = "500 millis"

/** How to bring some shared state up to date. */
export interface Reads {
  readonly batchSize: number
  /** Re-reads hinted actions. */
  readonly refresh: (ids: ReadonlyArray<ActionId>) => Effect.Effect<void, QueryError>
  /** Finds changes without hints. `afterGap` is true at first, and whenever the database may have been replaced. */
  readonly poll?: (afterGap: boolean) => Effect.Effect<void, QueryError>
  /** Called when a hint is dropped because of the backlog. */
  readonly onOverflow?: () => void
}

/** Runs the reads one at a time, so that an older state never overtakes a newer, and repeats those that fail. */
export const follow = ({ batchSize, onOverflow, poll, refresh }: Reads): Effect.Effect<OnHint, never, Scope.Scope> =>
  Effect.gen(function* () {
    const dirty = new Map<string, ActionId>()
    const wake = yield* Effect.makeLatch(true)
    let due: "poll" | "gap" | undefined = "gap"

    const onHint: OnHint = (id) => {
      if (id === undefined) due = "gap"
      else if (dirty.size < maxBacklog) dirty.set(actionKey(id), id)
      else onOverflow?.()
      wake.unsafeOpen()
    }

    const step = Effect.suspend(() => {
      const ids = takeOldest(dirty, batchSize)
      const polling = due
      due = undefined
      if (dirty.size === 0) wake.unsafeClose()
      return (ids.length > 0 ? refresh(ids) : Effect.void).pipe(
        Effect.zipRight(poll && polling ? Effect.suspend(() => poll(polling === "gap")) : Effect.void),
        Effect.tapDefect((cause) => Effect.logError("A read for open streams failed unexpectedly", cause)),
        Effect.catchAllCause(() => {
          for (const id of [...ids, undefined]) onHint(id)
          return Effect.sleep(retryDelay)
        })
      )
    })
    const tick = Effect.sync(() => {
      due ??= "poll"
      wake.unsafeOpen()
    })

    yield* wake.whenOpen(step).pipe(Effect.forever, Effect.interruptible, Effect.forkScoped)
    if (poll) yield* tick.pipe(Effect.schedule(Schedule.spaced(pollInterval)), Effect.interruptible, Effect.forkScoped)
    return onHint
  })
