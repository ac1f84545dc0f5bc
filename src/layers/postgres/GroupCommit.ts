import type { SqlError } from "@effect/sql/SqlError"
import { Array as Arr, Cause, Data, Effect, Exit, Option, type Scope } from "effect"
import type { ForMany } from "../../services/Batching.js"
import * as Metrics from "../../services/Metrics.js"
import { isOutage, isTransient } from "./SqlFailure.js"

/** The writes that may wait for a commit. Past either figure, a new one is refused at once. */
export const queueLimit = { writes: 50_000, bytes: 128 * 1024 * 1024 } as const

/** Large enough that the commit's cost vanishes, small enough that one batch takes tens of milliseconds. */
const batchLimit = { writes: 1_000, bytes: 2 * 1024 * 1024 } as const

/** The queue is at `queueLimit`. */
export class QueueFull extends Data.TaggedError("QueueFull") {}

/** The repository's scope closed before the write was committed. */
export class Closed extends Data.TaggedError("Closed") {}

/** How a submitted write can fail. */
export type CommitError = SqlError | QueueFull | Closed

interface Waiter<Item, Result> {
  readonly item: Item
  readonly key: string | undefined
  readonly bytes: number
  readonly resume: (exit: Exit.Exit<Result, CommitError>) => void
  isSettled: boolean
  /** The write with the same key that came after it. */
  next: Waiter<Item, Result> | undefined
}

const failedBy =
  (test: (error: SqlError) => boolean) =>
  ({ cause }: { readonly cause: Cause.Cause<SqlError> }) =>
    Option.exists(Cause.failureOption(cause), test)

/**
 * Commits concurrent writes together. Each caller gets its own result, after the commit. Writes with one key run in
 * the order submitted, one at a time.
 */
export const make = <Item, Result>(options: {
  /** The batches that may be in flight at once. */
  readonly lanes: number
  readonly keyOf?: (item: Item) => string
  readonly bytesOf: (item: Item) => number
  /** Commits all or nothing, and gives a result for each item, in order. */
  readonly commit: (items: ReadonlyArray<Item>) => Effect.Effect<ReadonlyArray<Result>, SqlError>
}): Effect.Effect<ForMany<Item, Result, CommitError>, never, Scope.Scope> =>
  Effect.gen(function* () {
    type Batch = ReadonlyArray<Waiter<Item, Result>>
    type Failed = { readonly batch: Batch; readonly cause: Cause.Cause<SqlError> }
    const ready: Array<Waiter<Item, Result>> = []
    /** For each key that has writes, the last of them. */
    const latest = new Map<string, Waiter<Item, Result>>()
    const idleLanes: Array<(batch: Batch) => void> = []
    const inFlight = new Set<Batch>()
    let dispatching: NodeJS.Immediate | undefined
    const queued = { writes: 0, bytes: 0 }
    let isClosed = false

    /** Waits for the requests that the event loop has already received to join. No timer: a lone write waits for nothing. */
    const dispatchSoon = () => {
      if (ready.length === 0 || idleLanes.length === 0) return
      dispatching ??= setImmediate(() => {
        dispatching = undefined
        while (ready.length > 0 && idleLanes.length > 0) idleLanes.pop()?.(takeBatch())
      })
    }

    const makeReady = (waiter: Waiter<Item, Result>) => {
      ready.push(waiter)
      dispatchSoon()
    }

    const settle = (waiter: Waiter<Item, Result>, exit: Exit.Exit<Result, CommitError>) => {
      waiter.isSettled = true
      queued.writes--
      queued.bytes -= waiter.bytes
      if (waiter.next !== undefined) makeReady(waiter.next)
      else if (waiter.key !== undefined) latest.delete(waiter.key)
      waiter.resume(exit)
    }

    const takeBatch = (): Batch => {
      let count = 0
      let bytes = 0
      for (const waiter of ready) {
        bytes += waiter.bytes
        if (++count === batchLimit.writes || bytes >= batchLimit.bytes) break
      }
      const batch = ready.splice(0, count)
      inFlight.add(batch)
      return batch
    }

    const fail = ({ batch, cause }: Failed) =>
      Effect.sync(() => batch.forEach((waiter) => settle(waiter, Exit.failCause(cause))))

    /** Settles a batch that commits. Gives one that does not, with the cause. */
    const attempt = (batch: Batch): Effect.Effect<ReadonlyArray<Failed>> =>
      Effect.matchCause(
        Effect.suspend(() => options.commit(batch.map(({ item }) => item))),
        {
          onFailure: (cause) => [{ batch, cause }],
          onSuccess: (results) => {
            results.forEach((result, index) => batch[index] && settle(batch[index], Exit.succeed(result)))
            Metrics.batchSize.unsafeUpdate(batch.length, [])
            return []
          }
        }
      )

    // One bad item must not fail its neighbours: halve the batch until it stands alone.
    const isolate = (failed: Failed): Effect.Effect<void> => {
      // Those who wait would meet the same outage, each after its own deadline.
      if (failedBy(isOutage)(failed)) return fail({ ...failed, batch: [...failed.batch, ...ready.splice(0)] })
      if (failed.batch.length === 1) return fail(failed)
      return Effect.flatMap(Effect.forEach(Arr.split(failed.batch, 2), attempt), (results) => {
        const halves = results.flat()
        // If both wait for a lock, it is the table that is locked, and no item is at fault.
        const isShared = halves.length === 2 && halves.every(failedBy(isTransient))
        return Effect.forEach(halves, isShared ? fail : isolate, { discard: true })
      })
    }

    yield* Effect.addFinalizer(() =>
      Effect.sync(() => {
        isClosed = true
        idleLanes.length = 0
        ready.push(...[...inFlight].flat())
        // Settling a write readies the next with its key, which this loop then meets.
        for (const waiter of ready) if (!waiter.isSettled) settle(waiter, Exit.fail(new Closed()))
      })
    )

    const lane = Effect.async<Batch>((resume) => {
      idleLanes.push((batch) => resume(Effect.succeed(batch)))
      dispatchSoon()
    }).pipe(
      Effect.flatMap((batch) =>
        Effect.flatMap(attempt(batch), ([failed]) => (failed ? isolate(failed) : Effect.void)).pipe(
          Effect.map(() => inFlight.delete(batch))
        )
      ),
      Effect.forever
    )
    yield* Effect.replicateEffect(Effect.forkScoped(Effect.interruptible(lane)), options.lanes, { discard: true })

    const submit = (item: Item, resume: (exit: Exit.Exit<Result, CommitError>) => void): void => {
      if (isClosed) return resume(Exit.fail(new Closed()))
      if (queued.writes >= queueLimit.writes || queued.bytes >= queueLimit.bytes) {
        return resume(Exit.fail(new QueueFull()))
      }
      const [key, bytes] = [options.keyOf?.(item), options.bytesOf(item)]
      const before = key === undefined ? undefined : latest.get(key)
      queued.writes++
      queued.bytes += bytes
      const waiter = { item, key, bytes, resume, isSettled: false, next: undefined }
      if (key !== undefined) latest.set(key, waiter)
      if (before === undefined) makeReady(waiter)
      else before.next = waiter
    }

    return (items) =>
      Effect.async((resume) => {
        const outcomes = new Array<Exit.Exit<Result, CommitError>>(items.length)
        let unsettled = items.length
        if (unsettled === 0) resume(Effect.succeed(outcomes))
        items.forEach((item, index) =>
          submit(item, (exit) => {
            outcomes[index] = exit
            if (--unsettled === 0) resume(Effect.succeed(outcomes))
          })
        )
      })
  })
