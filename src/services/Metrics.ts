import { Metric, MetricBoundaries, MetricLabel } from "effect"

/** The streams that are open now. */
export const openStreams = Metric.gauge("flyte_recorder_open_streams", { description: "Watch streams that are open." })

/** From seeing a change to its acknowledgement. */
export const reportLag = Metric.histogram(
  "flyte_recorder_report_lag_seconds",
  MetricBoundaries.fromIterable([0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300]),
  "Time from seeing a TaskAction change to the commit of its row."
)

/** The writes that shared a commit. */
export const batchSize = Metric.histogram(
  "flyte_recorder_batch_size",
  MetricBoundaries.fromIterable([1, 2, 5, 10, 25, 50, 100, 250, 500, 1000]),
  "Writes that shared one commit."
)

const counter = (name: string, description: string) => Metric.counter(name, { description, incremental: true })

/** Reports that the run service acknowledged. */
export const reports = counter("flyte_recorder_reports_total", "Reports that the run service acknowledged.")

/** Rows that were missing or wrong, and were put right. */
export const rowsHealed = counter("flyte_recorder_rows_healed_total", "Missing or wrong rows that were put right.")

/** Reports that were tried again. */
export const retries = counter("flyte_recorder_retries_total", "Reports that were tried again.")

/** Receipts that were written. */
export const receipts = counter("flyte_recorder_receipts_total", "TaskActions that were labelled as recorded.")

/** Snapshots of which all or part could not be read. */
export const unreadable = counter(
  "flyte_recorder_unreadable_total",
  "TaskAction snapshots that were not wholly readable."
)

/** The name under which a snapshot of the metrics has `errors`. */
export const errorsName = "flyte_recorder_errors_total"

/** Failures, to be labelled with `component` and the error's `tag`. */
export const errors = counter(errorsName, "Failures, by component and error tag.")

/** The failures that alerts watch for. Any other series of `errors` starts with its first failure. */
const alertedErrors = [
  { component: "reporter", tag: "RecordRejected" },
  { component: "reporter", tag: "RequestRefused" },
  { component: "reporter", tag: "VerificationFailed" },
  { component: "reporter", tag: "Defect" },
  { component: "watch", tag: "Defect" },
  { component: "receipts", tag: "ClusterUnavailable" }
]

/** Makes every metric exist at zero, so that a rate or an alert sees its first change. */
export const register = (): void => {
  for (const metric of [openStreams, reportLag, batchSize, reports, rowsHealed, retries, receipts, unreadable]) {
    metric.unsafeValue([])
  }
  for (const { component, tag } of alertedErrors) {
    errors.unsafeValue([MetricLabel.make("component", component), MetricLabel.make("tag", tag)])
  }
}
