/** The only place where the watcher creates a row. The types here decide when it may. */
import { Data, Effect, Schedule } from "effect"
import type { ActionError, ActionNotFound, RecordError } from "../domain/Errors.js"
import type { Origin } from "../domain/Report.js"
import type { TaskAction } from "../domain/TaskAction.js"
import { recordOf } from "../domain/TaskActionRecord.js"
import { RunService } from "./RunService.js"

/** No write of this TaskAction has been acknowledged, and no row of it has been seen. */
export class NeverAcknowledged extends Data.TaggedClass("NeverAcknowledged") {}

/** The two grounds for a record. A failure that leaves the row's existence open is not among them. */
export type RecordReason = NeverAcknowledged | ActionNotFound

/** How a delivery can fail. `ActionNotFound` is not here: it has been answered with a record. */
export type DeliveryError = RecordError | Exclude<ActionError, ActionNotFound>

/** `recorded`: at first sight. `updated`: the row was there. `healed`: the row was gone, and is back. */
export type Delivered = "recorded" | "updated" | "healed"

const originOf = ({ name, uid }: TaskAction, source: string | undefined): Origin | undefined =>
  source === undefined ? undefined : { source, name, uid }

/** Records a TaskAction with its status, in one call. The reason is the proof that this is called for. */
export const record = (
  reason: RecordReason,
  action: TaskAction,
  source: string | undefined
): Effect.Effect<Delivered, RecordError, RunService> =>
  Effect.flatMap(RunService, (runs) => runs.record({ ...recordOf(action), origin: originOf(action, source) })).pipe(
    Effect.as(reason._tag === "ActionNotFound" ? "healed" : "recorded")
  )

/** Records a TaskAction again. Takes the error as proof: no other failure can be passed here. */
export const reRecord = (
  missing: ActionNotFound,
  action: TaskAction,
  source: string | undefined
): Effect.Effect<Delivered, RecordError, RunService> => record(missing, action, source)

const neverAcknowledged = new NeverAcknowledged()

/**
 * Brings an action's row up to this snapshot: a record at first sight, else an update, and a record after all if the
 * row turns out to be missing. `source` identifies the cluster and namespace, if that is known.
 */
export const deliver = (
  action: TaskAction,
  options: { readonly hasRow: boolean; readonly source?: string | undefined }
): Effect.Effect<Delivered, DeliveryError, RunService> =>
  options.hasRow
    ? Effect.flatMap(RunService, (runs) =>
        runs.update({ id: action.id, status: action.status, origin: originOf(action, options.source) })
      ).pipe(
        Effect.as<Delivered>("updated"),
        Effect.catchTag("ActionNotFound", (missing) => reRecord(missing, action, options.source))
      )
    : record(neverAcknowledged, action, options.source)

/** What to do about each error. A new error does not compile until it has an entry, and none can say "re-record". */
export type RetryPolicy<E extends { readonly _tag: string }> = { readonly [Tag in E["_tag"]]: "soon" | "later" }

/** What "soon" means. */
export const quickRetries = Schedule.fromDelays("100 millis", "500 millis", "2 seconds")

/** No failure ends the attempts: the snapshot stays unreported until it is acknowledged. */
export const retryPolicy: RetryPolicy<DeliveryError> = {
  Unavailable: "soon",
  VerificationFailed: "later",
  RecordRejected: "later",
  RequestRefused: "later"
}
