import { Array as Arr, Clock, Effect, Metric, MetricState, Option, Schedule, Schema, type Scope } from "effect"
import * as Metrics from "./Metrics.js"
import { probe } from "./Probe.js"
import type { RunService } from "./RunService.js"
import { Watcher } from "./Watcher.js"

const SweepReport = Schema.Struct({
  finishedAt: Schema.Number,
  durationMs: Schema.Number,
  examined: Schema.Number,
  missing: Schema.Number,
  behind: Schema.Number,
  unexplained: Schema.Number,
  conflicting: Schema.Number,
  vanished: Schema.Number
})

/** What a sweep can find wrong with a row. */
export const findingKinds = ["missing", "behind", "unexplained", "conflicting", "vanished"] as const

const WatcherStatus = Schema.Struct({
  hasStarted: Schema.Boolean,
  tracked: Schema.Number,
  unreported: Schema.Number,
  oldestUnreportedMs: Schema.Number,
  stalenessMs: Schema.Number,
  lastSweep: Schema.optional(SweepReport)
})

/** How one process is doing. Counts are since its start; times are milliseconds since 1970. */
export const Status = Schema.Struct({
  version: Schema.String,
  /** The process's own clock, against which to read the other times. */
  now: Schema.Number,
  startedAt: Schema.Number,
  /** Why actions may be missing right now, a sentence each. Empty when healthy. */
  problems: Schema.Array(Schema.String),
  /** Whether the database answers; for `watch`, the run service and its database. */
  database: Schema.Struct({ up: Schema.Boolean, reason: Schema.optional(Schema.String) }),
  /** Absent in a process that watches no cluster. */
  watcher: Schema.optional(WatcherStatus),
  reports: Schema.Number,
  rowsHealed: Schema.Number,
  retries: Schema.Number,
  unreadable: Schema.Number,
  errors: Schema.Array(Schema.Struct({ component: Schema.String, tag: Schema.String, count: Schema.Number })),
  openStreams: Schema.Number,
  /** From a change to its commit, over about five minutes, estimated from buckets. Absent if nothing was reported. */
  lag: Schema.optional(Schema.Struct({ medianMs: Schema.Number, p99Ms: Schema.Number }))
})
export type Status = typeof Status.Type

/** Past these a recorder is unhealthy. A quiet watch still shows life every 15 seconds, when it is renewed. */
const healthLimits = { unreportedMs: 60_000, stalenessMs: 120_000 } as const

const probeTimeout = "2 seconds"

/** The lag is that since the oldest of this many samples of the histogram, taken a minute apart. */
const lagSamples = 5

const problemsOf = (database: Status["database"], watcher: Status["watcher"]): Array<string> =>
  [
    !database.up && `Nothing can be recorded: ${database.reason}.`,
    watcher?.hasStarted === false && "The watcher has not reached the cluster yet.",
    watcher?.hasStarted === true &&
      watcher.stalenessMs > healthLimits.stalenessMs &&
      `The watch has been silent for ${Math.floor(watcher.stalenessMs / 60_000)} minutes.`,
    watcher?.hasStarted === true && !watcher.lastSweep && "The first check of every TaskAction has not ended yet.",
    watcher !== undefined &&
      watcher.oldestUnreportedMs > healthLimits.unreportedMs &&
      `An action has waited ${Math.floor(watcher.oldestUnreportedMs / 1000)} seconds to be recorded.`
  ].filter((problem) => problem !== false)

/** Quantiles of what was observed between two states, by interpolation within a bucket, as Prometheus does. */
const lagBetween = (before: MetricState.MetricState.Histogram | undefined, now: MetricState.MetricState.Histogram) => {
  const count = now.count - (before?.count ?? 0)
  const quantileMs = (share: number) => {
    const rank = share * count
    let [lower, below] = [0, 0]
    for (const [index, [upper, total]] of now.buckets.entries()) {
      const within = total - (before?.buckets[index]?.[1] ?? 0)
      if (!Number.isFinite(upper)) break
      if (within >= rank) return 1000 * (lower + ((upper - lower) * (rank - below)) / (within - below))
      ;[lower, below] = [upper, within]
    }
    return 1000 * Math.max(lower, now.max)
  }
  return count === 0 ? undefined : { medianMs: quantileMs(0.5), p99Ms: quantileMs(0.99) }
}

const errors = Effect.map(Metric.snapshot, (pairs) =>
  pairs.flatMap(({ metricKey, metricState }) => {
    const { component, tag } = Object.fromEntries(metricKey.tags.map(({ key, value }) => [key, value]))
    if (metricKey.name !== Metrics.errorsName || !MetricState.isCounterState(metricState)) return []
    const count = Number(metricState.count)
    return component !== undefined && tag !== undefined && count > 0 ? [{ component, tag, count }] : []
  })
)

const countOf = (counter: Metric.Metric.Counter<number>) => counter.unsafeValue([]).count

/** Gives the effect that reads the status, with that of the `Watcher` if there is one. */
export const make = (version: string): Effect.Effect<Effect.Effect<Status>, never, RunService | Scope.Scope> =>
  Effect.gen(function* () {
    const watching = yield* Effect.serviceOption(Watcher)
    const startedAt = yield* Clock.currentTimeMillis
    const askDatabase = probe.pipe(
      Effect.timeoutFail({ duration: probeTimeout, onTimeout: () => ({ message: `no answer in ${probeTimeout}` }) }),
      Effect.match({ onFailure: ({ message }) => ({ up: false, reason: message }), onSuccess: () => ({ up: true }) }),
      Effect.provide(yield* Effect.context<RunService>())
    )

    let samples: Array<MetricState.MetricState.Histogram> = []
    yield* Metric.value(Metrics.reportLag).pipe(
      Effect.map((state) => (samples = Arr.takeRight([...samples, state], lagSamples))),
      Effect.schedule(Schedule.spaced("1 minute")),
      Effect.interruptible,
      Effect.forkScoped
    )

    return Effect.gen(function* () {
      const database = yield* askDatabase
      const watcher = Option.isSome(watching) ? yield* watching.value.status : undefined
      return {
        version,
        now: yield* Clock.currentTimeMillis,
        startedAt,
        problems: problemsOf(database, watcher),
        database,
        watcher,
        reports: countOf(Metrics.reports),
        rowsHealed: countOf(Metrics.rowsHealed),
        retries: countOf(Metrics.retries),
        unreadable: countOf(Metrics.unreadable),
        errors: yield* errors,
        openStreams: Metrics.openStreams.unsafeValue([]).value,
        lag: lagBetween(samples.length < lagSamples ? undefined : samples[0], Metrics.reportLag.unsafeValue([]))
      }
    })
  })
