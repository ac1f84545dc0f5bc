/** The rule of `domain/Phase.ts` as SQL. Nothing here states it again: each list is computed from that rule. */
import { advances, type Phase, phaseNumber, phases, presumedPrefix, type State } from "../../domain/Phase.js"

const numbers = (values: ReadonlyArray<number>): string => `'{${values.join(",")}}'::integer[]`

/** The phases that pass the test, as an array. */
export const phasesThat = (test: (phase: Phase) => boolean): string => numbers(phases.filter(test).map(phaseNumber))

/** Whether the phase in `column` passes the test. */
export const phaseIs = (column: string, test: (phase: Phase) => boolean): string =>
  `${column} = any(${phasesThat(test)})`

/** Whether the row or report in `alias` is a presumed end. */
export const isPresumedSql = (alias: string): string =>
  `(${alias}.phase = ${phaseNumber("ABORTED")} and coalesce(starts_with(${alias}.abort_reason, '${presumedPrefix}'), false))`

/** `compareAttempts`. */
export const compareAttemptsSql = (stored: string, report: string): string =>
  `(case when ${report}.attempts = 0 then 0 else sign(${report}.attempts - greatest(${stored}.attempts, 1))::integer end)`

// A state is coded as its phase's number, or as 99 for a presumed end; a move as 100 × from + to.
const presumedCode = 99
const states: ReadonlyArray<{ readonly code: number } & Omit<State, "attempts">> = [
  ...phases.map((phase) => ({ phase, code: phaseNumber(phase) })),
  { phase: "ABORTED", presumed: true, code: presumedCode }
]

const allowedMoves = (attemptStep: number): string =>
  numbers(
    states.flatMap((from) =>
      states
        .filter((to) => advances({ ...from, attempts: 2 }, { ...to, attempts: 2 + attemptStep }))
        .map((to) => from.code * 100 + to.code)
    )
  )

const codeOf = (alias: string) => `(case when ${isPresumedSql(alias)} then ${presumedCode} else ${alias}.phase end)`

/** `advances`, for two aliases that have `phase`, `attempts` and `abort_reason`. */
export const advancesSql = (stored: string, report: string): string => `(
  ${codeOf(stored)} * 100 + ${codeOf(report)} = any(case ${compareAttemptsSql(stored, report)}
    when 0 then ${allowedMoves(0)} when 1 then ${allowedMoves(1)} else ${allowedMoves(-1)} end))`
