import { Array as Arr, Clock, Effect, Either, Option, Stream } from "effect"
import { type ActionId, actionKey, actionPath } from "../domain/ActionId.js"
import { type QueryError, StatusCode } from "../domain/Errors.js"
import { isTerminal } from "../domain/Phase.js"
import type { OpenAction, StatusReport } from "../domain/Report.js"
import { decodeTaskAction, type TaskAction, vanishedStatus } from "../domain/TaskAction.js"
import { Cluster, type ClusterUnavailable } from "./Cluster.js"
import * as FailureLog from "./FailureLog.js"
import type { Intake } from "./Intake.js"
import type { Entry } from "./Ledger.js"
import { RunService } from "./RunService.js"

const readsInFlight = 16
const writesInFlight = 256

const readObject = (name: string) =>
  Effect.flatMap(Cluster, (cluster) => cluster.get(name)).pipe(
    Effect.map((object) => (object === undefined ? undefined : Either.getOrUndefined(decodeTaskAction(object))))
  )

/**
 * Ends the actions whose TaskAction went away unseen, and says how many. To be run only after a complete list. The
 * candidates are what this process remembers and what the run service has noted from this cluster and namespace, so no
 * trace, no row that is not yet enqueued and no other cluster's row is ever among them.
 *
 * `overtaken` are finished TaskActions whose row is open in a later attempt, which an older object of that name made.
 */
export const closeVanished = (
  intake: Intake,
  overtaken: ReadonlyArray<TaskAction>
): Effect.Effect<number, QueryError | ClusterUnavailable, Cluster | RunService> =>
  Effect.gen(function* () {
    const runs = yield* RunService
    const { ledger } = intake
    const log = FailureLog.make("sweep", "A row is lost, and its TaskAction is gone, so it cannot be made again")
    const leftOpen = FailureLog.make("sweep", "A TaskAction is gone, and its row stays open")
    let closed = 0

    const end = (id: ActionId, status: StatusReport) =>
      Effect.catchTag(runs.update({ id, status }), "ActionNotFound", (error) => log.failed(error, actionPath(id)))
    const presumeAborted = (id: ActionId) =>
      Effect.flatMap(Clock.currentTimeMillis, (now) => end(id, vanishedStatus(now))).pipe(
        Effect.tap(() => void closed++),
        // Flyte's own run service takes no presumed end.
        Effect.catchIf(
          (error) => error._tag === "RequestRefused" && error.code === StatusCode.FailedPrecondition,
          (error) => leftOpen.failed(error, actionPath(id))
        )
      )

    // Only a presumed end lets a final state in from an earlier attempt. If the object is still there, the row's
    // attempt cannot be that of a newer one.
    const makeWay = (action: TaskAction) =>
      Effect.gen(function* () {
        if ((yield* readObject(action.name))?.uid !== action.uid) return
        yield* presumeAborted(action.id)
        intake.reportAgain(action)
      })

    // As with a deletion that is seen, this is the last chance to mend a row that a restore has set back.
    const repeatEnd = (entry: Entry) =>
      Effect.gen(function* () {
        const { attempts, endedAt, id, phase, unreported } = entry
        // The start is not remembered. A row that Flyte made late must at least not push the end back.
        if (unreported === undefined) yield* end(id, { phase, attempts, startedAt: endedAt, endedAt })
        intake.vanished(entry)
      })

    const confirmAndClose = ({ id, name, uid }: OpenAction) =>
      Effect.gen(function* () {
        const current = yield* readObject(name)
        if (current?.uid === uid) return
        const entry = ledger.get(uid)
        // If the action was created again, the new object speaks for the row.
        if (current === undefined || actionKey(current.id) !== actionKey(id)) {
          if (entry?.unreported === undefined) yield* presumeAborted(id)
          else closed++
        }
        if (entry !== undefined) intake.vanished(entry)
      })

    const closeAll = (candidates: ReadonlyArray<OpenAction>) =>
      Effect.forEach(candidates, confirmAndClose, { concurrency: readsInFlight, discard: true })

    const [live, finished] = Arr.partition(ledger.unseen(), ({ phase }) => isTerminal(phase))
    yield* Effect.forEach(finished, repeatEnd, { concurrency: writesInFlight, discard: true })
    yield* closeAll(live)
    yield* Effect.forEach(overtaken, makeWay, { concurrency: readsInFlight, discard: true })

    const { source } = ledger
    if (source === undefined) return closed
    yield* Stream.paginateEffect(undefined, (after: ActionId | undefined) =>
      Effect.map(runs.listOpen(source, after), (page) => [page, Option.fromNullable(page.at(-1)?.id)] as const)
    ).pipe(Stream.runForEach((page) => closeAll(page.filter(({ uid }) => ledger.get(uid) === undefined))))
    return closed
  })
