import { Cause, Clock, Effect, Hash, Metric, Option, Queue, Schedule, type Scope } from "effect"
import { actionKey, actionPath } from "../domain/ActionId.js"
import type { TaskAction } from "../domain/TaskAction.js"
import { deliver, type Delivered, type DeliveryError, quickRetries, retryPolicy } from "./Delivery.js"
import * as FailureLog from "./FailureLog.js"
import type { Entry, Ledger } from "./Ledger.js"
import * as Metrics from "./Metrics.js"
import * as Parking from "./Parking.js"
import type { RunService } from "./RunService.js"

/** The calls in flight over all shards: enough to fill the repository's batches. */
const callsInFlight = 1_024

/** However many shards there are, a few slow calls must not hold one up. */
const minSlots = 16

/** Reading from the cluster pauses while this many reports are waiting for their turn. */
const backlogLimit = 1_024

/** How long closing waits for the last reports. */
const drainGrace = "10 seconds"

/** Gets every unreported snapshot of a ledger acknowledged. */
export interface Reporter {
  /** Holds a snapshot in the ledger and has it reported. Snapshots of one object merge while they wait. */
  readonly submit: (entry: Entry, action: TaskAction) => void
  /** Waits while the backlog is long. Never in an outage: a watch that stopped then could miss deletions for good. */
  readonly awaitRoom: Effect.Effect<void>
}

/** Starts one fiber per shard. Closing the scope makes a last try at whatever is unreported. */
export const make = (options: {
  readonly ledger: Ledger
  readonly shards: number
  /** Called once a snapshot is committed. */
  readonly onAcknowledged: (entry: Entry, action: TaskAction, how: Delivered) => Effect.Effect<void>
}): Effect.Effect<Reporter, never, RunService | Scope.Scope> =>
  Effect.gen(function* () {
    const { ledger } = options
    const clock = yield* Effect.clock
    const log = FailureLog.make("reporter", "A report failed, and will be tried again")
    const queues = yield* Effect.replicateEffect(Queue.unbounded<Entry>(), options.shards)
    /** Queued or being tried. An entry is never in here twice, which keeps its reports in order. */
    const active = new Set<Entry>()
    const hasRoom = Effect.unsafeMakeLatch(true)
    let queued = 0

    const enqueue = (entry: Entry) => {
      if (active.has(entry)) return
      active.add(entry)
      parking.remove(entry)
      queues[Math.abs(Hash.string(actionKey(entry.id))) % queues.length]?.unsafeOffer(entry)
      if (++queued >= backlogLimit && !parking.isOutage()) hasRoom.unsafeClose()
    }
    const parking = yield* Parking.make(enqueue)

    const acknowledge = (entry: Entry, action: TaskAction, how: Delivered, source: string | undefined) => {
      const now = clock.unsafeCurrentTimeMillis()
      Metrics.reportLag.unsafeUpdate((now - entry.unreportedSince) / 1000, [])
      Metrics.reports.unsafeUpdate(1, [])
      if (how === "healed") Metrics.rowsHealed.unsafeUpdate(1, [])
      ledger.acknowledge(entry, action, source !== undefined, now)
      parking.succeeded(entry)
      return Effect.zipRight(
        options.onAcknowledged(entry, action, how),
        parking.isClear() ? log.recovered : Effect.void
      )
    }

    /** One try at the entry's latest snapshot. */
    const attempt = (entry: Entry): Effect.Effect<void, DeliveryError, RunService> =>
      Effect.suspend(() => {
        const { hasRow, unreported: action } = entry
        const { source } = ledger
        if (action === undefined) return Effect.void
        return Effect.matchEffect(deliver(action, { hasRow, source }), {
          onSuccess: (how) => acknowledge(entry, action, how, source),
          onFailure: (error) => {
            parking.failed(entry)
            if (parking.isOutage()) hasRoom.unsafeOpen()
            return Effect.zipRight(log.failed(error, actionPath(entry.id)), Effect.fail(error))
          }
        })
      })

    const isWorthRetrying = (error: DeliveryError) => retryPolicy[error._tag] === "soon" && !parking.isOutage()
    const retries = quickRetries.pipe(
      Schedule.whileInput(isWorthRetrying),
      Schedule.onDecision((_, decision) =>
        decision._tag === "Continue" ? Metric.increment(Metrics.retries) : Effect.void
      )
    )

    const park = (entry: Entry, cause: Cause.Cause<DeliveryError>) => {
      active.delete(entry)
      parking.failed(entry)
      parking.park(entry)
      Metrics.retries.unsafeUpdate(1, [])
      return Option.isSome(Cause.dieOption(cause))
        ? log.failed({ _tag: "Defect", message: Cause.pretty(cause) }, actionPath(entry.id))
        : Effect.void
    }

    const finish = (entry: Entry) => ({
      onFailure: (cause: Cause.Cause<DeliveryError>) => park(entry, cause),
      onSuccess: () =>
        Effect.sync(() => {
          active.delete(entry)
          if (entry.unreported !== undefined) enqueue(entry)
        })
    })

    /** Goes on from a first try that failed. Only this path pays for a schedule. */
    const retry = (entry: Entry, first: DeliveryError) => {
      const outcomes = [Effect.fail(first)]
      return Effect.retry(
        Effect.suspend(() => outcomes.pop() ?? attempt(entry)),
        retries
      )
    }

    /** The slot is freed after the first try, so that no action's retries ever hold up its shard. */
    const report = (entry: Entry, slots: Effect.Semaphore) =>
      Effect.exit(attempt(entry)).pipe(
        Effect.flatMap((exit) => Effect.zipRight(slots.release(1), exit)),
        Effect.catchAll((error) => retry(entry, error)),
        Effect.matchCauseEffect(finish(entry))
      )

    const runShard = (queue: Queue.Queue<Entry>) =>
      Effect.gen(function* () {
        const slots = yield* Effect.makeSemaphore(Math.max(Math.ceil(callsInFlight / queues.length), minSlots))
        while (true) {
          const entry = yield* Queue.take(queue)
          yield* slots.take(1)
          if (--queued < backlogLimit / 2) hasRoom.unsafeOpen()
          yield* Effect.fork(report(entry, slots))
        }
      })

    // The last snapshot of a deleted TaskAction exists nowhere else. The grace is in real time, also under a TestClock.
    const drain = Effect.suspend(() =>
      Effect.forEach([...ledger.unreported], (entry) => Effect.exit(attempt(entry)), {
        concurrency: callsInFlight,
        discard: true
      })
    ).pipe(
      Effect.interruptible,
      Effect.race(Effect.interruptible(Effect.withClock(Effect.sleep(drainGrace), Clock.make()))),
      Effect.zipRight(
        Effect.suspend(() =>
          Effect.logWarning("Stopping with unreported actions; the next start reports those that still exist").pipe(
            Effect.annotateLogs({ unreported: ledger.unreported.size }),
            Effect.when(() => ledger.unreported.size > 0)
          )
        )
      )
    )
    yield* Effect.addFinalizer(() => drain)
    yield* Effect.forEach(queues, (queue) => Effect.forkScoped(Effect.interruptible(runShard(queue))))

    return {
      submit: (entry, action) => {
        ledger.hold(entry, action, clock.unsafeCurrentTimeMillis())
        enqueue(entry)
      },
      awaitRoom: hasRoom.await
    }
  })
