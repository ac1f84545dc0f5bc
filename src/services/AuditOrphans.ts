import { Array as Arr, Clock, Duration, Effect, Either, Option, Stream } from "effect"
import { type ActionId, actionKey } from "../domain/ActionId.js"
import type { QueryError } from "../domain/Errors.js"
import { Limits } from "../domain/Limits.js"
import { isTerminal, phaseNumber, phases } from "../domain/Phase.js"
import type { StoredState } from "../domain/Report.js"
import { decodeTaskAction, objectNameOf, vanishedStatus } from "../domain/TaskAction.js"
import { actionIdProblem } from "../domain/Validation.js"
import { briefState, type Finding } from "./AuditReport.js"
import { Cluster, type ClusterUnavailable } from "./Cluster.js"
import { RunService } from "./RunService.js"

/** The direct reads that an audit has in flight. */
export const readsInFlight = 16

/** The largest page that Flyte's protocol allows. */
const rowsPerPage = 200

/** A row that has not ended, and so should have a TaskAction. */
export interface OpenRow {
  readonly id: ActionId
  readonly startedAt: number
}

const openPhases = phases.filter((phase) => !isTerminal(phase)).map((phase) => String(phaseNumber(phase)))

/** Every open row by its action's key. Traces are left out, since they never have a TaskAction. */
export const readOpenRows: Effect.Effect<Map<string, OpenRow>, QueryError, RunService> = Effect.flatMap(
  RunService,
  (runs) =>
    Stream.paginateEffect(undefined, (token: string | undefined) =>
      runs
        .list({
          of: "actions",
          filters: [{ field: "phase", function: "VALUE_IN", values: openPhases }],
          limit: rowsPerPage,
          token
        })
        .pipe(Effect.map((page) => [page.actions, Option.fromNullable(page.token || undefined)] as const))
    ).pipe(
      Stream.runFold(new Map<string, OpenRow>(), (rows, actions) => {
        for (const { id, kind, startedAt } of actions) {
          // Flyte validates no id. One that we cannot even ask about must not stop the audit.
          if (kind !== "trace" && actionIdProblem(id) === undefined) rows.set(actionKey(id), { id, startedAt })
        }
        return rows
      })
    )
)

/** Flyte leaves project and domain out of an object's name, so the object of that name can be another action's. */
const hasTaskAction = (id: ActionId) =>
  Effect.gen(function* () {
    const name = objectNameOf(id)
    // No object can have such a name, and the API server would refuse the question.
    const object = /[/%]/.test(name) ? undefined : yield* (yield* Cluster).get(name)
    if (object === undefined) return false
    return Either.match(decodeTaskAction(object), {
      onLeft: () => true,
      onRight: (action) => actionKey(action.id) === actionKey(id)
    })
  })

/**
 * Confirms which of these rows are still open and have no TaskAction, and closes those that started at least
 * `closeAfter` ago. The candidates must be the open rows that a complete list did not account for.
 */
export const confirmOrphans = (
  candidates: Iterable<OpenRow>,
  closeAfter: Duration.DurationInput | undefined,
  onFinding: (finding: Finding) => void
): Effect.Effect<void, QueryError | ClusterUnavailable, Cluster | RunService> =>
  Effect.gen(function* () {
    const runs = yield* RunService
    const confirm = ({ id, startedAt }: OpenRow, row: StoredState | undefined) =>
      Effect.gen(function* () {
        if (row === undefined || isTerminal(row.phase) || (yield* hasTaskAction(id))) return
        const finding: Finding = { kind: "orphaned", id, row: briefState(row) }
        const now = yield* Clock.currentTimeMillis
        if (closeAfter === undefined || now - startedAt < Duration.toMillis(closeAfter)) return onFinding(finding)
        yield* Effect.match(runs.update({ id, status: vanishedStatus(now) }), {
          onSuccess: () => onFinding({ ...finding, repaired: true }),
          onFailure: ({ message }) => onFinding({ ...finding, repaired: false, repairError: message })
        })
      })
    for (const batch of Arr.chunksOf(candidates, Limits.actionsPerCheck)) {
      const rows = yield* runs.check(batch.map(({ id }) => id))
      yield* Effect.forEach(batch, (open, index) => confirm(open, rows[index]), {
        concurrency: readsInFlight,
        discard: true
      })
    }
  })
