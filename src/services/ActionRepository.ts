import { Context, type Effect, type Scope } from "effect"
import type { ActionId } from "../domain/ActionId.js"
import type { ActionError, QueryError, RecordError } from "../domain/Errors.js"
import type { OpenAction, StoredState } from "../domain/Report.js"
import type { EventRow, RowChange, RowDefinition } from "../domain/Rows.js"
import type { Batchable } from "./Batching.js"

type Updated = "applied" | "stale"
type Inserted = "inserted" | Updated

/** Writes Flyte's tables. A write succeeds only after its commit; concurrent writes may share one. */
export class ActionRepository extends Context.Tag("flyte-recorder/ActionRepository")<
  ActionRepository,
  {
    /** Creates the row, with its spec. If the row exists its definition stands, and only the change is applied. */
    readonly insert: ((definition: RowDefinition, change: RowChange) => Effect.Effect<Inserted, RecordError>) &
      Batchable<{ readonly definition: RowDefinition; readonly change: RowChange }, Inserted, RecordError>
    /** Applies a change if the phase rule allows it. Fails with `ActionNotFound` only if the row truly is absent. */
    readonly update: ((change: RowChange) => Effect.Effect<Updated, ActionError>) &
      Batchable<RowChange, Updated, ActionError>
    /** Stores events, all or none. The first event with a key stands. */
    readonly insertEvents: (events: ReadonlyArray<EventRow>) => Effect.Effect<void, RecordError>
    /** The state of each action's row, in the order asked; `undefined` where there is none. */
    readonly states: (ids: ReadonlyArray<ActionId>) => Effect.Effect<ReadonlyArray<StoredState | undefined>, QueryError>
    /** The next open rows that this source reported, after the given one. Empty at the end. */
    readonly listOpen: (source: string, after?: ActionId) => Effect.Effect<ReadonlyArray<OpenAction>, QueryError>
    /**
     * While the scope is open, calls back after a commit that changed an action or its events, and with `undefined`
     * when calls may have been missed. Commits through this repository are always announced; other writers' may not be.
     */
    readonly listen: (onHint: (id: ActionId | undefined) => void) => Effect.Effect<void, never, Scope.Scope>
  }
>() {}
