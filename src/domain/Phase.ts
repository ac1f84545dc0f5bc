import { Schema } from "effect"

/** Every phase, at the index that is its number on the wire and in the tables. */
export const phases = [
  "UNSPECIFIED",
  "QUEUED",
  "WAITING_FOR_RESOURCES",
  "INITIALIZING",
  "RUNNING",
  "SUCCEEDED",
  "FAILED",
  "ABORTED",
  "TIMED_OUT",
  "PAUSED",
  "RECOVERED"
] as const

/** Where an action is in its life. The recorder never writes UNSPECIFIED. */
export const Phase = Schema.Literal(...phases)
export type Phase = typeof Phase.Type

/** The rule for every change of state. `rank` orders one attempt; `ends` says what a phase closes. */
const table: Record<Phase, { readonly rank: number; readonly ends?: "attempt" | "action" }> = {
  UNSPECIFIED: { rank: 0 },
  QUEUED: { rank: 1 },
  WAITING_FOR_RESOURCES: { rank: 2 },
  INITIALIZING: { rank: 3 },
  RUNNING: { rank: 4 },
  PAUSED: { rank: 5 },
  FAILED: { rank: 6, ends: "attempt" },
  TIMED_OUT: { rank: 6, ends: "attempt" },
  SUCCEEDED: { rank: 6, ends: "action" },
  ABORTED: { rank: 6, ends: "action" },
  RECOVERED: { rank: 6, ends: "action" }
}

/** The phase's number on the wire and in the tables. */
export const phaseNumber = (phase: Phase): number => phases.indexOf(phase)

/** The phase with this number; UNSPECIFIED for one that a newer Flyte added. */
export const phaseOf = (number: number): Phase => phases[number] ?? "UNSPECIFIED"

/** Whether the phase ends its attempt. */
export const isTerminal = (phase: Phase): boolean => table[phase].ends !== undefined

/** Whether the phase ends its attempt with an error, so that a later attempt may follow. */
export const isFailure = (phase: Phase): boolean => table[phase].ends === "attempt"

/** What the rule compares. */
export interface State {
  readonly phase: Phase
  /** The attempt's number, from 1. In a report, 0 means "not stated" and keeps the stored attempt. */
  readonly attempts: number
  /** An ABORTED that was inferred from a TaskAction's absence. */
  readonly presumed?: boolean | undefined
}

/** Whether the reported attempt is earlier (-1), the same (0) or later (1). Flyte stores a first attempt as 0 or 1. */
export const compareAttempts = (stored: number, reported: number): number =>
  reported === 0 ? 0 : Math.sign(reported - Math.max(stored, 1))

/** Whether a report moves a stored state forward. Every other report is stale. */
export const advances = (stored: State, report: State): boolean => {
  if (stored.presumed === true) return isTerminal(report.phase) && report.presumed !== true
  if (table[stored.phase].ends === "action" || report.phase === "UNSPECIFIED") return false
  const attempt = compareAttempts(stored.attempts, report.attempts)
  if (attempt === 0) return table[report.phase].rank > table[stored.phase].rank
  return attempt > 0 || (report.phase === "ABORTED" && !isTerminal(stored.phase))
}

/** Starts the abort reason of a presumed end. The reason is the only mark, so it is written with the phase. */
export const presumedPrefix = "Presumed aborted: "

/** Whether a phase and abort reason describe a presumed end. */
export const isPresumed = (phase: Phase, abortReason: string | undefined): boolean =>
  phase === "ABORTED" && abortReason?.startsWith(presumedPrefix) === true
