import { advances, compareAttempts, isTerminal } from "./Phase.js"
import type { StoredState } from "./Report.js"
import type { TaskAction } from "./TaskAction.js"

/**
 * How a row stands to a snapshot of its TaskAction.
 *
 * - `missing`: there is no row.
 * - `behind`: the row is in an earlier phase or attempt.
 * - `unexplained`: the row has the failure but not its error.
 * - `conflicting`: the row has ended otherwise, or is in a later attempt. No report can change that.
 */
export type Verdict = "agrees" | "missing" | "behind" | "unexplained" | "conflicting"

/** Compares a row with its TaskAction. A live row may be a phase ahead, as a parent is once it has children. */
export const compare = ({ status }: TaskAction, row: StoredState | undefined): Verdict => {
  if (row === undefined) return "missing"
  if (advances(row, status)) return "behind"
  if (compareAttempts(row.attempts, status.attempts) !== 0) return "conflicting"
  if (!isTerminal(row.phase)) return "agrees"
  if (row.phase !== status.phase) return "conflicting"
  return status.error !== undefined && !row.explained ? "unexplained" : "agrees"
}

/** Whether reporting the TaskAction again makes the row agree. */
export const isMendable = (verdict: Verdict): boolean => verdict !== "agrees" && verdict !== "conflicting"
