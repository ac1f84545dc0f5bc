import { Clock, Effect, Either } from "effect"
import { isMendable } from "../domain/Comparison.js"
import type { QueryError } from "../domain/Errors.js"
import { isPresumed, isTerminal } from "../domain/Phase.js"
import { flyteReceiptLabel } from "../domain/Receipt.js"
import { asVanished, decodeTaskAction } from "../domain/TaskAction.js"
import { readsInFlight } from "./AuditOrphans.js"
import { briefState, type Finding } from "./AuditReport.js"
import { Cluster, type ClusterUnavailable } from "./Cluster.js"
import { comparePage, type Compared } from "./ComparePage.js"
import { deliver } from "./Delivery.js"
import type { RunService } from "./RunService.js"

/** A TaskAction and a row that do not agree. */
export interface Difference extends Compared {
  readonly verdict: Exclude<Compared["verdict"], "agrees">
}

/** Whether a comparison found a difference. */
export const differs = (compared: Compared): compared is Difference => compared.verdict !== "agrees"

/** Nothing, if the TaskAction has moved on or is being deleted. A row that is missing by now is lost in any case. */
const readAgain = (difference: Difference) =>
  Effect.gen(function* () {
    const { action, verdict } = difference
    const object = yield* (yield* Cluster).get(action.name)
    const read = object === undefined ? undefined : Either.getOrUndefined(decodeTaskAction(object))
    const current = read?.uid === action.uid ? read : undefined
    if (verdict === "missing") {
      return [{ ...difference, action: current ?? asVanished(action, yield* Clock.currentTimeMillis) }]
    }
    const isUnchanged =
      current?.status.phase === action.status.phase &&
      current.status.attempts === action.status.attempts &&
      current.deletedAt === undefined
    return isUnchanged ? [difference] : []
  })

/** The differences that outlast a second look at the row and, unless it has ended for good, at the TaskAction. */
export const lookAgain = (
  suspects: ReadonlyArray<Difference>
): Effect.Effect<ReadonlyArray<Difference>, QueryError | ClusterUnavailable, Cluster | RunService> =>
  Effect.gen(function* () {
    const remaining = (yield* comparePage(suspects.map(({ action }) => action))).filter(differs)
    const hasEnded = ({ action }: Difference) => isTerminal(action.status.phase)
    const live = remaining.filter((difference) => !hasEnded(difference))
    const confirmed = yield* Effect.forEach(live, readAgain, { concurrency: readsInFlight })
    return [...remaining.filter(hasEnded), ...confirmed.flat()]
  })

/** The finding for a difference. It keeps none of the TaskAction's bulk. */
export const findingOf = ({ action, row, verdict }: Difference): Finding => ({
  kind: verdict,
  id: action.id,
  taskAction: briefState(action.status),
  row: briefState(row),
  labelledRecorded: (verdict === "missing" && action.labels[flyteReceiptLabel] === "true") || undefined
})

/** A presumed end counts as behind every terminal snapshot, but is all that a vanished one can give. */
const isMended = ({ action: { status }, row, verdict }: Compared) =>
  !isMendable(verdict) || (row?.presumed === true && isPresumed(status.phase, status.abortReason))

/** Reports each mendable TaskAction as the watcher would, all at once so that they share commits. */
export const repair = (
  differences: ReadonlyArray<Difference>,
  source: string | undefined
): Effect.Effect<ReadonlyArray<Finding>, never, RunService> =>
  Effect.gen(function* () {
    const mendable = differences.filter(({ verdict }) => isMendable(verdict))
    const writes = yield* Effect.forEach(
      mendable,
      ({ action, row }) => Effect.either(deliver(action, { hasRow: row !== undefined, source })),
      { concurrency: "unbounded" }
    )
    // An OK is not taken as proof: that is how the rows were lost.
    const readBack = yield* Effect.either(comparePage(mendable.map(({ action }) => action)))
    const errorAt = (index: number) => {
      const write = writes[index]
      if (write !== undefined && Either.isLeft(write)) return write.left.message
      if (Either.isLeft(readBack)) return `the row could not be read back: ${readBack.left.message}`
      const after = readBack.right[index]
      return after === undefined || isMended(after)
        ? undefined
        : `the write was accepted, but the row is still ${after.verdict}`
    }
    const tried = mendable.map((difference, index): Finding => {
      const repairError = errorAt(index)
      return { ...findingOf(difference), repaired: repairError === undefined, repairError }
    })
    return [...tried, ...differences.filter(({ verdict }) => !isMendable(verdict)).map(findingOf)]
  })
