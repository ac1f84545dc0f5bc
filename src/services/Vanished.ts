import { Clock, Effect, Either, Option, Stream } from "effect"
import { type ActionId, actionKey } from "../domain/ActionId.js"
import type { QueryError } from "../domain/Errors.js"
import { isTerminal } from "../domain/Phase.js"
import type { OpenAction } from "../domain/Report.js"
import { decodeTaskAction, vanishedStatus } from "../domain/TaskAction.js"
import { Cluster, type ClusterUnavailable } from "./Cluster.js"
import { comparePage } from "./ComparePage.js"
import type { Intake } from "./Intake.js"
import { RunService } from "./RunService.js"

const readsInFlight = 16

/**
 * Ends the actions whose TaskAction went away unseen, and says how many. To be run only after a complete list. The
 * candidates are what this process remembers and what the run service has noted from this cluster and namespace, so no
 * trace, no row that is not yet enqueued and no other cluster's row is ever among them.
 */
export const closeVanished = (
  intake: Intake
): Effect.Effect<number, QueryError | ClusterUnavailable, Cluster | RunService> =>
  Effect.gen(function* () {
    const cluster = yield* Cluster
    const runs = yield* RunService
    const { ledger } = intake
    let closed = 0

    const presumeAborted = (id: ActionId) =>
      Effect.flatMap(Clock.currentTimeMillis, (now) => runs.update({ id, status: vanishedStatus(now) })).pipe(
        Effect.tap(() => void closed++),
        Effect.catchTag("ActionNotFound", () => Effect.void)
      )

    const confirmAndClose = ({ id, name, uid }: OpenAction) =>
      Effect.gen(function* () {
        const object = yield* cluster.get(name)
        const current = object === undefined ? undefined : Either.getOrUndefined(decodeTaskAction(object))
        if (current?.uid === uid) return
        const entry = ledger.get(uid)
        if (current === undefined || actionKey(current.id) !== actionKey(id)) {
          if (entry?.unreported === undefined) yield* presumeAborted(id)
          else closed++
        } else if (isTerminal(current.status.phase)) {
          // The action was created again, and the new object speaks for the row. If the old one left the row in a
          // later attempt, only a presumed end lets the new one's final state in.
          const [comparison] = yield* comparePage([current])
          if (comparison?.verdict === "conflicting" && comparison.row && !isTerminal(comparison.row.phase)) {
            yield* presumeAborted(id)
            intake.reportAgain(current)
          }
        }
        if (entry !== undefined) intake.vanished(entry)
      })

    const closeAll = (candidates: ReadonlyArray<OpenAction>) =>
      Effect.forEach(candidates, confirmAndClose, { concurrency: readsInFlight, discard: true })

    const unseen = ledger.unseen()
    for (const entry of unseen) if (isTerminal(entry.phase)) intake.vanished(entry)
    yield* closeAll(unseen.filter(({ phase }) => !isTerminal(phase)))

    const { source } = ledger
    if (source === undefined) return closed
    yield* Stream.paginateEffect(undefined, (after: ActionId | undefined) =>
      Effect.map(runs.listOpen(source, after), (page) => [page, Option.fromNullable(page.at(-1)?.id)] as const)
    ).pipe(Stream.runForEach((page) => closeAll(page.filter(({ uid }) => ledger.get(uid) === undefined))))
    return closed
  })
