import { Array as Arr, Effect, Iterable, Metric, Schedule, type Scope } from "effect"
import { isTerminal } from "../domain/Phase.js"
import { hasReceipt, receiptLabels, type ReceiptMode } from "../domain/Receipt.js"
import type { OpenAction } from "../domain/Report.js"
import type { TaskAction } from "../domain/TaskAction.js"
import { probing } from "./Backoff.js"
import { Cluster } from "./Cluster.js"
import { survivingDefects } from "./Defect.js"
import * as FailureLog from "./FailureLog.js"
import * as Metrics from "./Metrics.js"
import { RunService } from "./RunService.js"

const batchSize = 200

/** The API server takes about as many patches a second from 8 callers as from more. */
const patchesInFlight = 8

/** Patches compete with a list for the API server, and rows matter more. A batch gives way for this long. */
const givingWay = Schedule.spaced("100 millis").pipe(Schedule.upTo("5 seconds"))

/** Labels TaskActions whose final state is committed, off the write path. */
export interface Receipts {
  /** Asks for a receipt, if the snapshot is terminal and has none. */
  readonly request: (action: TaskAction) => void
  /** Withdraws the request for an object that is gone. */
  readonly cancel: (uid: string) => void
}

/** With the mode `none`, nothing is ever written to the cluster. */
export const make = (options: {
  readonly mode: ReceiptMode
  /** Whether a backlog is being written. */
  readonly isBusy: () => boolean
}): Effect.Effect<Receipts, never, Cluster | RunService | Scope.Scope> =>
  Effect.gen(function* () {
    const { mode } = options
    const cluster = yield* Cluster
    const runs = yield* RunService
    const log = FailureLog.make("receipts", "A receipt could not be written, and will be tried again")
    const pending = new Map<string, OpenAction>()
    const hasPending = Effect.unsafeMakeLatch(false)

    const label = (action: OpenAction) =>
      cluster.label(action, receiptLabels(mode, action.uid)).pipe(
        survivingDefects,
        Effect.tap(() => void pending.delete(action.uid)),
        Effect.zipRight(Metric.increment(Metrics.receipts)),
        // To the back of the line, so that an object which always fails blocks no other.
        Effect.tapError(() => Effect.sync(() => pending.delete(action.uid) && pending.set(action.uid, action)))
      )

    // A receipt lets the object be deleted. An acknowledged update may have been stale, or lost to a restore since,
    // so the row is read once more; if it has not ended, the sweep mends it and asks again.
    const writeBatch = Effect.gen(function* () {
      const batch = Arr.fromIterable(Iterable.take(pending.values(), batchSize))
      const rows = yield* runs.check(batch.map(({ id }) => id))
      const earned = batch.filter(({ uid }, index) => {
        const row = rows[index]
        const hasEnded = row !== undefined && isTerminal(row.phase) && !row.presumed
        if (!hasEnded) pending.delete(uid)
        return hasEnded
      })
      const [[failure], written] = yield* Effect.partition(earned, label, { concurrency: patchesInFlight })
      if (failure === undefined) return yield* log.recovered
      return yield* written.length === 0 ? Effect.fail(failure) : log.failed(failure)
    })

    const round = Effect.gen(function* () {
      yield* hasPending.await
      yield* Effect.repeat(Effect.sync(options.isBusy), { schedule: givingWay, while: (isBusy) => isBusy })
      yield* writeBatch.pipe(
        survivingDefects,
        Effect.tapError((error) => log.failed(error)),
        Effect.retry(probing)
      )
      if (pending.size === 0) hasPending.unsafeClose()
    })
    yield* Effect.forkScoped(Effect.interruptible(Effect.forever(round)))

    return {
      request: (action) => {
        if (mode === "none" || !isTerminal(action.status.phase) || hasReceipt(mode, action)) return
        pending.set(action.uid, { id: action.id, name: action.name, uid: action.uid })
        hasPending.unsafeOpen()
      },
      cancel: (uid) => void pending.delete(uid)
    }
  })
