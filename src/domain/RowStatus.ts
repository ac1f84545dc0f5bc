import { advances, compareAttempts, isPresumed, isTerminal, presumedPrefix, type State } from "./Phase.js"
import type { RowChange, RowStatus } from "./Rows.js"

/** The state of a row or a change, as the phase rule takes it. */
export const stateOf = ({
  abortReason,
  attempts,
  phase
}: RowStatus | RowChange): State & { readonly presumed: boolean } => ({
  phase,
  attempts,
  presumed: isPresumed(phase, abortReason)
})

const endFrom = (startedAt: number, { endedAt }: RowChange) =>
  endedAt === undefined ? undefined : Math.max(endedAt, startedAt)

/** Whether `later` leaves every row as both changes would, in turn. The earlier then need not be written. */
export const supersedes = (later: RowChange, earlier: RowChange): boolean =>
  !isTerminal(earlier.phase) &&
  earlier.signal === undefined &&
  earlier.origin === undefined &&
  later.attempts === earlier.attempts &&
  advances(stateOf(earlier), stateOf(later)) &&
  (later.cacheStatus !== 0 || earlier.cacheStatus === 0) &&
  (later.startedAt ?? Infinity) <= (earlier.startedAt ?? Infinity)

/** The status of a row that is created with this change. */
export const initialStatus = (change: RowChange, now: number): RowStatus => ({
  phase: change.phase === "UNSPECIFIED" ? "QUEUED" : change.phase,
  attempts: Math.max(change.attempts, 1),
  cacheStatus: change.cacheStatus,
  startedAt: change.startedAt ?? now,
  endedAt: endFrom(change.startedAt ?? now, change),
  abortReason: change.abortReason
})

/**
 * The status after a change, or nothing if the change is stale. A change to the state that the row is already in may
 * fill in what the row lacks, but moves no time of a row that has ended.
 */
export const applyChange = (row: RowStatus, change: RowChange, hasNewSignal: boolean): RowStatus | undefined => {
  const advancing = advances(stateOf(row), stateOf(change))
  const isOpen = advancing || !isTerminal(row.phase)
  const startedAt = isOpen ? Math.min(row.startedAt, change.startedAt ?? Infinity) : row.startedAt
  const refining =
    row.phase === change.phase &&
    !stateOf(change).presumed &&
    compareAttempts(row.attempts, change.attempts) === 0 &&
    (row.attempts === 0 ||
      (row.cacheStatus === 0 && change.cacheStatus !== 0) ||
      (row.abortReason === undefined && change.abortReason !== undefined) ||
      startedAt < row.startedAt ||
      (isOpen && hasNewSignal))
  if (!advancing && !refining) return undefined
  return {
    phase: change.phase,
    attempts: Math.max(row.attempts, change.attempts, 1),
    cacheStatus: advancing ? change.cacheStatus || row.cacheStatus : row.cacheStatus || change.cacheStatus,
    startedAt,
    endedAt: isOpen ? endFrom(startedAt, change) : row.endedAt,
    // A presumption goes with the next change, also if Flyte has meanwhile moved the row to another phase.
    abortReason: row.abortReason?.startsWith(presumedPrefix)
      ? change.abortReason
      : (row.abortReason ?? change.abortReason)
  }
}
