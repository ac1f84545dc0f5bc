import { Code, ConnectError } from "@connectrpc/connect"
import { Clock, Effect, Hash, Option, Stream } from "effect"
import type { Action, ActionDetails } from "../../domain/Action.js"
import { type ActionId, actionKey, actionPath } from "../../domain/ActionId.js"
import { type ActionError, RequestRefused } from "../../domain/Errors.js"
import { ListLimits } from "../../domain/ListPlan.js"
import {
  advances,
  compareAttempts,
  isFailure,
  isPresumed,
  isTerminal,
  phaseNumber,
  phaseOf
} from "../../domain/Phase.js"
import type { ActionUpdate, StatusReport, StoredState } from "../../domain/Report.js"
import { failureEvent } from "../../domain/RowEncoding.js"
import type { RunService } from "../../services/RunService.js"
import { queryError } from "./ClientErrors.js"

/** The calls that Flyte's own run service has. Its `update` answers OK whether or not it changed a row. */
export type StockCalls = Pick<RunService["Type"], "get" | "list" | "update" | "recordEvents">

/** Each read costs Flyte three queries, on a pool that also serves its users. */
const concurrentReads = 16

/** An update is up to four calls. A whole backlog at once would fill that pool, and a stall would undo all of it. */
const concurrentUpdates = 32

/** Updates whose actions hash to the same lock take turns. */
const lockCount = 1_024

const detailsFailed: number = Code.Unknown

/** A row as Flyte shows it. Without a `history`, only its list could. */
type Row = Action & Partial<Pick<ActionDetails, "history" | "abortReason">>

/** Flyte shows an attempt's first terminal event, so once there is one, ours would add nothing. */
const hasEndEvent = ({ history = [] }: Row, attempts: number): boolean =>
  history.some(({ attempt, phase }) => attempt === Math.max(attempts, 1) && isTerminal(phaseOf(phase)))

const stateOf = (row: Row): StoredState => ({
  phase: row.phase,
  attempts: row.attempts,
  presumed: isPresumed(row.phase, row.abortReason),
  // Events that cannot be read would otherwise be sent again at every sweep.
  explained: isFailure(row.phase) && (row.history === undefined || hasEndEvent(row, row.attempts))
})

/** Flyte ignores an abort's reason, so to it one ABORTED is as good as another. */
const isBehind = (row: Row, status: StatusReport): boolean =>
  advances(stateOf(row), { phase: status.phase, attempts: status.attempts ?? 0 }) &&
  !(row.phase === "ABORTED" && status.phase === "ABORTED")

const lacksError = (row: Row, status: StatusReport): boolean =>
  status.error !== undefined &&
  isFailure(row.phase) &&
  row.phase === status.phase &&
  compareAttempts(row.attempts, status.attempts ?? 0) === 0 &&
  !hasEndEvent(row, row.attempts)

/**
 * The status to send. Flyte overwrites attempts and cache status even with 0, so both are always stated. It also
 * refuses a live row any lower phase, even for a retry; that row takes the new attempt and keeps its phase.
 */
const restate = (row: Row, status: StatusReport): StatusReport => ({
  ...status,
  phase:
    !isTerminal(row.phase) && !isTerminal(status.phase) && phaseNumber(status.phase) < phaseNumber(row.phase)
      ? row.phase
      : status.phase,
  // Flyte shows an error only if the row's attempt is the event's, and events count from 1.
  attempts: Math.max(row.attempts, status.attempts ?? 0, status.error ? 1 : 0),
  cacheStatus: status.cacheStatus || row.cacheStatus
})

const cannotStore = (id: ActionId, why: string) =>
  new RequestRefused({ code: Code.FailedPrecondition, message: `action ${actionPath(id)}: ${why}` })

/** Gives `update` and `check` their meaning on Flyte's own run service, by reading rows before and after. */
export const make = (flyte: StockCalls): Pick<RunService["Type"], "update" | "check"> => {
  const locks = new Map<number, Effect.Semaphore>()
  const turns = Effect.unsafeMakeSemaphore(concurrentUpdates)

  /** Keeps a parent's promotion from landing between the read and the write of its failure, and so reopening it. */
  const lockOf = (id: ActionId): Effect.Semaphore => {
    const slot = Math.abs(Hash.string(actionKey(id))) % lockCount
    const lock = locks.get(slot) ?? Effect.unsafeMakeSemaphore(1)
    locks.set(slot, lock)
    return lock
  }

  /** Flyte's lists cannot filter by an action's name, so the run is paged through, in an order that updates keep. */
  const findInList = (id: ActionId) =>
    Stream.paginateEffect(undefined, (token: string | undefined) =>
      Effect.map(
        flyte.list({ of: id, sort: [{ field: "run_name", descending: false }], limit: ListLimits.page, token }),
        (page) => [page.actions, Option.fromNullable(page.token)] as const
      )
    ).pipe(
      Stream.flattenIterables,
      Stream.filter((action) => action.id.name === id.name),
      Stream.runHead
    )

  /** Flyte answers `unknown` if it has the row but cannot read its spec or events. Its lists need neither. */
  const read = (id: ActionId): Effect.Effect<Row, ActionError> =>
    Effect.catchTag(flyte.get(id), "RequestRefused", (refusal) =>
      refusal.code === detailsFailed
        ? Effect.flatMap(findInList(id), Option.match({ onNone: () => refusal, onSome: Effect.succeed }))
        : refusal
    )

  const sendError = (row: Row, update: ActionUpdate): Effect.Effect<void, ActionError> =>
    Effect.flatMap(Clock.currentTimeMillis, (now) => {
      const event = failureEvent(update, now)
      return event === undefined || hasEndEvent(row, event.attempt) ? Effect.void : flyte.recordEvents([event])
    }).pipe(
      Effect.catchTag("RecordRejected", ({ code, message }) => Effect.fail(queryError(new ConnectError(message, code))))
    )

  const update = ({ id, origin, status }: ActionUpdate): Effect.Effect<void, ActionError> =>
    Effect.gen(function* () {
      const row = yield* read(id)
      if (isPresumed(status.phase, status.abortReason)) {
        if (isTerminal(row.phase)) return
        return yield* cannotStore(id, "Flyte's run service could never replace a presumed abort with the true end")
      }
      if (!isBehind(row, status) && !lacksError(row, status)) return
      const restated = { id, origin, status: restate(row, status) }
      // The error goes first, so that whoever sees the failure also sees why.
      yield* sendError(row, restated)
      yield* flyte.update(restated)
      if (!isTerminal(status.phase)) return
      const stored = yield* read(id)
      if (isBehind(stored, status)) {
        return yield* cannotStore(
          id,
          `Flyte's run service answered OK to ${status.phase}, but the row is ${stored.phase}`
        )
      }
    })

  const state = (id: ActionId) =>
    read(id).pipe(
      Effect.map(stateOf),
      Effect.catchTag("ActionNotFound", () => Effect.succeed(undefined))
    )

  return {
    update: (asked) => lockOf(asked.id).withPermits(1)(turns.withPermits(1)(update(asked))),
    check: (ids) => Effect.forEach(ids, state, { concurrency: concurrentReads })
  }
}
