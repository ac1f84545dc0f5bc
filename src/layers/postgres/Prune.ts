import type { SqlError } from "@effect/sql/SqlError"
import { type Duration, Effect, Stream } from "effect"
import { runKey } from "../../domain/ActionId.js"
import { Database, type DatabaseSetupFailed } from "./Database.js"
import { checkSchema, migrate } from "./Migrations.js"
import { findExpired, makeDeleter, type Step } from "./PruneRuns.js"
import { countUnused, defaultGrace, deleteUnused } from "./PruneSpecs.js"

/** What was deleted, or would be. */
export interface PruneReport {
  readonly runs: number
  readonly actions: number
  readonly events: number
  readonly specs: number
  /** Expired runs that were written to meanwhile, and so were kept. */
  readonly changed: number
  /** Writers kept needing the unused specs, so all of those were left for the next time. */
  readonly specsPostponed: boolean
}

/** What to prune. */
export interface PruneOptions {
  /** Runs whose every action ended before this time, in milliseconds since 1970. */
  readonly cutoff: number
  /** Only count, and write nothing. */
  readonly dryRun: boolean
  /** How long Flyte is given between inserting a spec and its row. Default 2 seconds. */
  readonly grace?: Duration.DurationInput
  /** Hears the totals after each commit. */
  readonly onProgress?: (soFar: PruneReport) => Effect.Effect<void>
}

const nothing: PruneReport = { runs: 0, actions: 0, events: 0, specs: 0, changed: 0, specsPostponed: false }

const add = (total: PruneReport, { actions = 0, changed = 0, events = 0, runs = 0 }: Step): PruneReport => ({
  ...total,
  runs: total.runs + runs,
  actions: total.actions + actions,
  events: total.events + events,
  changed: total.changed + changed
})

/** Deletes whole finished runs with their events, and then the specs that nothing uses. Safe beside live writes. */
export const prune = (options: PruneOptions): Effect.Effect<PruneReport, SqlError | DatabaseSetupFailed, Database> =>
  Effect.gen(function* () {
    const { cutoff, grace = defaultGrace, onProgress = () => Effect.void } = options
    const sql = yield* (yield* Database).maintenance
    yield* checkSchema(sql)
    const expired = findExpired(sql, cutoff)

    if (options.dryRun) {
      const keys = new Set<string>()
      const total = yield* Stream.runFold(Stream.flattenIterables(expired), nothing, (total, run) => {
        keys.add(runKey(run))
        return add(total, { ...run, runs: 1 })
      })
      return { ...total, specs: yield* countUnused(sql, keys) }
    }

    yield* migrate(sql)
    const steps = Stream.flatMap(expired, yield* makeDeleter(sql, cutoff))
    const total = yield* Stream.runFoldEffect(steps, nothing, (total, step) =>
      Effect.tap(Effect.succeed(add(total, step)), onProgress)
    )
    const specs = yield* deleteUnused(sql, grace)
    return { ...total, specs: specs ?? 0, specsPostponed: specs === undefined }
  }).pipe(Effect.scoped)
