import { Clock, Effect, Predicate, Stream } from "effect"
import type { QueryError } from "../domain/Errors.js"
import { isTerminal } from "../domain/Phase.js"
import type { TaskAction } from "../domain/TaskAction.js"
import { Cluster, type ClusterUnavailable, type ListPage } from "./Cluster.js"
import { comparePage } from "./ComparePage.js"
import { quickRetries } from "./Delivery.js"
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
    const { ledger } = intake
    const overtaken: Array<TaskAction> = []
    const stillExists = ({ uid }: TaskAction) => ledger.goneDuringList?.has(uid) !== true
    let failure: QueryError | undefined
    yield* identify(intake)

    const check = (actions: ReadonlyArray<TaskAction>) =>
      failure !== undefined
        ? Effect.succeed(undefined)
        : comparePage(actions).pipe(
            Effect.retry(quickRetries),
            Effect.catchAll((error) => Effect.sync(() => void (failure = error)))
          )

    const examine = (page: ListPage) =>
      Effect.gen(function* () {
        yield* onPage(page)
        const actions = (yield* intake.read(page.objects)).filter(Predicate.isNotUndefined)
        found.examined += page.objects.length
        // A page that cannot be checked, or whose pass is cut short, may be the last that is seen of its objects.
        const reportUnchecked = Effect.sync(() => actions.filter(stillExists).forEach(intake.changed))
        const comparisons = yield* Effect.onError(
          Effect.zipRight(intake.awaitRoom, check(actions)),
          () => reportUnchecked
        )
        if (comparisons === undefined) return yield* reportUnchecked
        for (const comparison of comparisons) {
          const { action, row, verdict } = comparison
          if (!stillExists(action)) continue
          if (intake.compared(comparison) && verdict !== "agrees") found[verdict]++
          if (verdict === "conflicting" && isTerminal(action.status.phase) && row && !isTerminal(row.phase)) {
            overtaken.push(action)
          }
        }
      })

    ledger.pass++
    ledger.goneDuringList = new Set()
    yield* Stream.runForEach(cluster.list, examine).pipe(
      Effect.ensuring(Effect.sync(() => (ledger.goneDuringList = undefined)))
    )
    if (failure !== undefined) return yield* Effect.fail(failure)
    const vanished = yield* closeVanished(intake, overtaken)
    const finishedAt = yield* Clock.currentTimeMillis
    return { ...found, vanished, finishedAt, durationMs: finishedAt - startedAt }
  }).pipe(Effect.withSpan("sweep", { root: true, captureStackTrace: false }))
