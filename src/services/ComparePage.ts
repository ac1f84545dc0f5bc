import { Effect } from "effect"
import { compare, type Verdict } from "../domain/Comparison.js"
import type { QueryError } from "../domain/Errors.js"
import type { StoredState } from "../domain/Report.js"
import type { TaskAction } from "../domain/TaskAction.js"
import { RunService } from "./RunService.js"

/** A TaskAction, its row, and how they stand to each other. */
export interface Compared {
  readonly action: TaskAction
  readonly row: StoredState | undefined
  readonly verdict: Verdict
}

/** Compares a page of TaskActions with their rows, in one call. The sweep and the audit both judge by this. */
export const comparePage = (
  actions: ReadonlyArray<TaskAction>
): Effect.Effect<ReadonlyArray<Compared>, QueryError, RunService> =>
  Effect.flatMap(RunService, (runs) => runs.check(actions.map(({ id }) => id))).pipe(
    Effect.map((rows) =>
      actions.map((action, index) => ({ action, row: rows[index], verdict: compare(action, rows[index]) }))
    )
  )
