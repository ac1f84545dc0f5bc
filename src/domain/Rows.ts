import type { ActionId } from "./ActionId.js"
import type { Phase } from "./Phase.js"
import type { Origin } from "./Report.js"
import type { StoredSpec } from "./SpecDigest.js"

/** The columns of `actions` that are written once, by the first record. Byte columns hold Flyte's messages. */
export interface RowDefinition {
  readonly parent: string | undefined
  readonly group: string | undefined
  /** An index of `actionKinds`. */
  readonly actionType: number
  readonly taskProject: string | undefined
  readonly taskDomain: string | undefined
  readonly taskName: string | undefined
  readonly taskVersion: string | undefined
  readonly taskType: string
  readonly shortName: string | undefined
  readonly functionName: string
  readonly environment: string | undefined
  readonly createdBySubject: string | undefined
  /** An `EnrichedIdentity`. */
  readonly createdBy: Uint8Array | undefined
  /** An `ActionSpec`. */
  readonly actionSpec: Uint8Array
  /** A `RunInfo`. */
  readonly detailedInfo: Uint8Array
  /** A `RunSpec`. */
  readonly runSpec: Uint8Array | undefined
  /** The row of `task_specs` that `detailedInfo` refers to. */
  readonly spec: StoredSpec | undefined
}

/** A row of `action_events`. */
export interface EventRow {
  readonly id: ActionId
  readonly attempt: number
  readonly phase: Phase
  readonly version: number
  /** An `ActionEvent`. */
  readonly info: Uint8Array
  readonly errorKind: string | undefined
}

/** A validated report, ready to be applied to a row. UNSPECIFIED changes no row, and creates one as QUEUED. */
export interface RowChange {
  readonly id: ActionId
  readonly phase: Phase
  /** 0 keeps the stored value, here and in `cacheStatus`. */
  readonly attempts: number
  readonly cacheStatus: number
  readonly startedAt: number | undefined
  /** Set if and only if the phase is terminal. */
  readonly endedAt: number | undefined
  readonly abortReason: string | undefined
  /** A `RunInfo` to append to the stored one, which in protobuf merges them. */
  readonly signal: Uint8Array | undefined
  /**
   * Carries the reported error. Stored only if that attempt failed and has no event that says so. If the change states
   * no attempt, it is filed under the row's.
   */
  readonly failure: EventRow | undefined
  /** Set only for a phase that is not terminal: these are the rows that a vanished TaskAction would leave open. */
  readonly origin: Origin | undefined
}

/** The columns of `actions` that reports change. */
export interface RowStatus {
  readonly phase: Phase
  readonly attempts: number
  readonly cacheStatus: number
  readonly startedAt: number
  readonly endedAt: number | undefined
  readonly abortReason: string | undefined
}
