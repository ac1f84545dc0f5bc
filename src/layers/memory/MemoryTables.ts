import { Context, Layer } from "effect"
import type { ActionId } from "../../domain/ActionId.js"
import type { EventRow, RowDefinition, RowStatus } from "../../domain/Rows.js"

/** A row of `actions`. */
export interface MemoryRow {
  readonly id: ActionId
  readonly definition: RowDefinition
  readonly status: RowStatus
  readonly updatedAt: number
  /** The value of `MemoryTables.commits` when the row was last written. */
  readonly revision: number
}

/** The data behind the in-memory repository. Tests may read it, and change it to play a lost row or another writer. */
export class MemoryTables extends Context.Tag("flyte-recorder/MemoryTables")<
  MemoryTables,
  {
    /** By `actionKey`. */
    readonly actions: Map<string, MemoryRow>
    /** By `actionKey`, in the order stored. */
    readonly events: Map<string, ReadonlyArray<EventRow>>
    /** Counts the writes of rows. */
    commits: number
  }
>() {}

/** Empty tables. */
export const layer = Layer.sync(MemoryTables, () => ({ actions: new Map(), events: new Map(), commits: 0 }))
