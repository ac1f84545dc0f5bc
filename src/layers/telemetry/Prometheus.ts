import { Array as Arr, Effect, Metric, type MetricPair, MetricState, Option } from "effect"
import { collectDefaultMetrics, Registry } from "prom-client"
import * as Metrics from "../../services/Metrics.js"
import { findingKinds, type Status } from "../../services/Status.js"

/** The content type of the text format. */
export const contentType = Registry.PROMETHEUS_CONTENT_TYPE

const prefix = "flyte_recorder_"

type Labels = Readonly<Record<string, string>>

/** One line of the text format, with the family that it belongs to. */
interface Sample {
  readonly name: string
  readonly help: string
  readonly type: "counter" | "gauge" | "histogram"
  readonly suffix?: string
  readonly labels: Labels
  readonly value: number
}

const gauge = (name: string, help: string, value: number, labels: Labels = {}): Sample => ({
  name: prefix + name,
  help,
  type: "gauge",
  labels,
  value
})

const watcherSamples = ({ lastSweep: sweep, ...watcher }: NonNullable<Status["watcher"]>): Array<Sample> => [
  gauge("watcher_started", "1 once the watcher has reached the cluster.", Number(watcher.hasStarted)),
  gauge("tracked_actions", "TaskActions that the watcher knows.", watcher.tracked),
  gauge("unreported_actions", "TaskActions whose latest state is not yet committed.", watcher.unreported),
  gauge("oldest_unreported_age_seconds", "How long the oldest has waited.", watcher.oldestUnreportedMs / 1000),
  gauge("watch_staleness_seconds", "Time since the watch last showed life.", watcher.stalenessMs / 1000),
  gauge("last_sweep_timestamp_seconds", "When the last sweep ended; 0 before one.", (sweep?.finishedAt ?? 0) / 1000),
  gauge("last_sweep_duration_seconds", "How long the last sweep took.", (sweep?.durationMs ?? 0) / 1000),
  gauge("last_sweep_examined_actions", "TaskActions that the last sweep listed.", sweep?.examined ?? 0),
  ...findingKinds.map((kind) =>
    gauge("last_sweep_findings", "Rows that the last sweep found wrong, by kind.", sweep?.[kind] ?? 0, { kind })
  )
]

const statusSamples = ({ database, version, watcher }: Status): Array<Sample> => [
  gauge("build_info", "Always 1; the labels name the release.", 1, { version }),
  gauge("database_up", "1 if the database, or the run service before it, answers.", Number(database.up)),
  ...(watcher === undefined ? [] : watcherSamples(watcher))
]

const metricSamples = ({ metricKey, metricState: state }: MetricPair.MetricPair.Untyped): Array<Sample> => {
  const { name } = metricKey
  if (!name.startsWith(prefix)) return []
  const labels = Object.fromEntries(metricKey.tags.map(({ key, value }) => [key, value]))
  const base = { name, labels, help: Option.getOrElse(metricKey.description, () => name) }
  if (MetricState.isCounterState(state)) return [{ ...base, type: "counter", value: Number(state.count) }]
  if (MetricState.isGaugeState(state)) return [{ ...base, type: "gauge", value: Number(state.value) }]
  if (!MetricState.isHistogramState(state)) return []
  const part = (suffix: string, value: number, more: Labels = {}): Sample => ({
    ...base,
    type: "histogram",
    suffix,
    labels: { ...labels, ...more },
    value
  })
  return [
    ...state.buckets.map(([bound, count]) => part("_bucket", count, { le: bound === Infinity ? "+Inf" : `${bound}` })),
    part("_sum", state.sum),
    part("_count", state.count)
  ]
}

const lineOf = ({ labels, name, suffix = "", value }: Sample): string => {
  const pairs = Object.entries(labels).map(
    ([key, text]) => `${key}="${text.replace(/["\\]/g, "\\$&").replaceAll("\n", "\\n")}"`
  )
  return `${name}${suffix}${pairs.length === 0 ? "" : `{${pairs.join(",")}}`} ${value}\n`
}

const textOf = (samples: ReadonlyArray<Sample>): string =>
  Object.values(Arr.groupBy(samples, ({ name }) => name))
    .map((family) => {
      const [{ help, name, type }] = family
      return `# HELP ${name} ${help}\n# TYPE ${name} ${type}\n${family.map(lineOf).join("")}`
    })
    .join("")

/** Once per process, because prom-client's observers of the event loop and of garbage collection cannot be stopped. */
let processMetrics: Registry | undefined

const makeProcessMetrics = (): Registry => {
  const register = new Registry()
  // The default of 10 ms would wake an idle process a hundred times a second.
  collectDefaultMetrics({ register, eventLoopMonitoringPrecision: 100 })
  // Gauges that are named as counters, which promtool refuses. Each is the sum of another that stays.
  for (const kind of ["handles", "requests", "resources"]) register.removeSingleMetric(`nodejs_active_${kind}_total`)
  return register
}

/** Gives the function that renders a status, the recorder's metrics and the process's as Prometheus text. */
export const make: Effect.Effect<(status: Status) => Effect.Effect<string>> = Effect.sync(() => {
  const registry = (processMetrics ??= makeProcessMetrics())
  Metrics.register()
  return (status) =>
    Effect.zipWith(
      Metric.snapshot,
      Effect.promise(() => registry.metrics()),
      (pairs, process) => textOf([...statusSamples(status), ...pairs.flatMap(metricSamples)]) + process
    )
})
