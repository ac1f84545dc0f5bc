import { Clock, Effect, Predicate, Stream } from "effect"
import type { QueryError } from "../domain/Errors.js"
import { Cluster, type ClusterUnavailable, type ListPage } from "./Cluster.js"
import { comparePage } from "./ComparePage.js"
import type { Intake } from "./Intake.js"
import type { RunService } from "./RunService.js"
import { closeVanished } from "./Vanished.js"

/** What one complete pass found. Work that was merely in flight is not counted. */
export interface SweepReport {
  readonly finishedAt: number
  readonly durationMs: number
  /** The TaskActions that were listed. */
  readonly examined: number
  /** Rows that were absent, in an earlier state, or without their error. All are being mended. */
  readonly missing: number
  readonly behind: number
  readonly unexplained: number
  /** Rows that have ended otherwise than their TaskAction. Nothing mends these. */
  readonly conflicting: number
  /** Open rows whose TaskAction was gone, and that were closed. */
  readonly vanished: number
}

/** Reports go on without an identity. Only the closing of actions that vanish while no watcher runs depends on it. */
const identify = ({ ledger }: Intake) =>
  Effect.flatMap(Cluster, (cluster) => cluster.identity).pipe(
    Effect.tap((source) => {
      ledger.source = source
      return source !== undefined
        ? Effect.void
        : Effect.logWarning("Cannot read the namespace object, so actions deleted while no watcher runs will stay open")
    }),
    Effect.catchTag("ClusterUnavailable", () => Effect.void),
    Effect.when(() => ledger.source === undefined)
  )

/**
 * One pass over the namespace: checks every TaskAction against its row, whatever its labels say, has what differs
 * reported, and then closes what has vanished. Start-up is such a pass. `onPage` hears of each page before it is used.
 */
export const sweep = (
  intake: Intake,
  onPage: (page: ListPage) => Effect.Effect<void>
): Effect.Effect<SweepReport, ClusterUnavailable | QueryError, Cluster | RunService> =>
  Effect.gen(function* () {
    const cluster = yield* Cluster
    const startedAt = yield* Clock.currentTimeMillis
    const found = { examined: 0, missing: 0, behind: 0, unexplained: 0, conflicting: 0 }
    let failure: QueryError | undefined
    yield* identify(intake)
    intake.ledger.pass++

    const examine = (page: ListPage) =>
      Effect.gen(function* () {
        yield* onPage(page)
        yield* intake.awaitRoom
        const actions = (yield* intake.read(page.objects)).filter(Predicate.isNotUndefined)
        found.examined += page.objects.length
        const comparisons =
          failure === undefined
            ? yield* Effect.catchAll(comparePage(actions), (error) => Effect.sync(() => void (failure = error)))
            : undefined
        // With the run service away the list still goes on, so that what is deleted meanwhile is not lost.
        if (comparisons === undefined) return actions.forEach(intake.changed)
        for (const comparison of comparisons) {
          const { verdict } = comparison
          if (intake.compared(comparison) && verdict !== "agrees") found[verdict]++
        }
      })

    yield* Stream.runForEach(cluster.list, examine)
    if (failure !== undefined) return yield* Effect.fail(failure)
    const vanished = yield* closeVanished(intake)
    const finishedAt = yield* Clock.currentTimeMillis
    return { ...found, vanished, finishedAt, durationMs: finishedAt - startedAt }
  })
