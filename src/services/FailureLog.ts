import { Clock, Effect, Metric } from "effect"
import * as Metrics from "./Metrics.js"

/** How long further failures of one kind are only counted. */
const quietMillis = 60_000

/** Counts every failure of one component, and logs an outage as a line a minute instead of a flood. */
export interface FailureLog {
  readonly failed: (error: { readonly _tag: string; readonly message: string }, action?: string) => Effect.Effect<void>
  /** Logs one line if a failure was logged since the last recovery. */
  readonly recovered: Effect.Effect<void>
}

/** A log for one component, with the line that announces a failure. */
export const make = (component: string, line: string): FailureLog => {
  const kinds = new Map<string, { loggedAt: number; suppressed: number }>()
  let isFailing = false
  return {
    failed: ({ _tag: tag, message }, action) =>
      Effect.gen(function* () {
        yield* Metric.update(Metrics.errors, 1).pipe(Effect.tagMetrics({ component, tag }))
        const now = yield* Clock.currentTimeMillis
        const last = kinds.get(tag)
        if (last !== undefined && now - last.loggedAt < quietMillis) return void last.suppressed++
        kinds.set(tag, { loggedAt: now, suppressed: 0 })
        isFailing = true
        yield* Effect.annotateLogs(Effect.logWarning(line), {
          component,
          error: tag,
          reason: message,
          ...(action === undefined ? {} : { action }),
          ...(last?.suppressed ? { suppressed: last.suppressed } : {})
        })
      }),
    recovered: Effect.suspend(() => {
      if (!isFailing) return Effect.void
      isFailing = false
      return Effect.annotateLogs(Effect.logInfo("Recovered"), { component })
    })
  }
}
