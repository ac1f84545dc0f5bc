import type { ActionId } from "../domain/ActionId.js"
import type { State } from "../domain/Phase.js"

/**
 * The ways in which the database can differ from the TaskActions. The first four are the verdicts of `compare`.
 *
 * - `missingParent`: a TaskAction names a parent that has no row, and no TaskAction among those examined.
 * - `orphaned`: an open row has no TaskAction.
 */
export const findingKinds = ["missing", "behind", "unexplained", "conflicting", "missingParent", "orphaned"] as const
export type FindingKind = (typeof findingKinds)[number]

/** One action about which the database is wrong. The states are those from before any repair. */
export interface Finding {
  readonly kind: FindingKind
  readonly id: ActionId
  readonly taskAction?: State | undefined
  readonly row?: State | undefined
  /** The row is missing although Flyte labelled the TaskAction as recorded, so Flyte will never write it. */
  readonly labelledRecorded?: true | undefined
  /** For a missing parent: one action that names it. */
  readonly child?: string | undefined
  /** Present if a repair was tried. `repairError` says why one failed. */
  readonly repaired?: boolean | undefined
  readonly repairError?: string | undefined
}

/**
 * Input that was not compared, or not wholly.
 *
 * - `unreadable`: a broken document, or an object that does not say which action it is.
 * - `partlyRead`: a TaskAction was compared without some malformed fields.
 * - `skipped`: an object of another kind.
 */
export interface Notice {
  readonly kind: "unreadable" | "partlyRead" | "skipped"
  /** Where in a dump. */
  readonly position?: string | undefined
  readonly message: string
}

/** What an audit found and did. */
export interface AuditReport {
  /** The TaskActions that were compared with their rows. */
  readonly examined: number
  /** Those that differed only because they, or their rows, were still changing. */
  readonly inFlight: number
  readonly findings: ReadonlyArray<Finding>
  readonly notices: ReadonlyArray<Notice>
  /** Why the audit stopped early. What it found and repaired until then stands. */
  readonly error?: string | undefined
}

/** A state's phase and attempt alone. */
export const briefState = (state: State | undefined): State | undefined =>
  state && { phase: state.phase, attempts: state.attempts }
