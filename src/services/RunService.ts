import { Context, type Effect, type Stream } from "effect"
import type { ActionDetails } from "../domain/Action.js"
import type { ActionId, RunId } from "../domain/ActionId.js"
import type { EncodedEvent } from "../domain/EncodedEvents.js"
import type { ActionError, QueryError, RecordError } from "../domain/Errors.js"
import type { ActionEvent } from "../domain/idl/flyteidl2/workflow/run_definition_pb.js"
import type { ListQuery, Page } from "../domain/ListQuery.js"
import type { ActionRecord, ActionUpdate, OpenAction, StoredState } from "../domain/Report.js"
import type { Batchable } from "./Batching.js"

/** Records actions and reads them back, in this process or over the wire. A write succeeds only after its commit. */
export class RunService extends Context.Tag("flyte-recorder/RunService")<
  RunService,
  {
    /** Creates an action's row and applies the record's status. Safe to repeat. */
    readonly record: ((record: ActionRecord) => Effect.Effect<void, RecordError>) &
      Batchable<ActionRecord, void, RecordError>
    /** Moves an action forward. A stale update succeeds and changes nothing; one for a missing row is `ActionNotFound`. */
    readonly update: ((update: ActionUpdate) => Effect.Effect<void, ActionError>) &
      Batchable<ActionUpdate, void, ActionError>
    /** Stores an executor's events. If some are invalid, the rest are stored and the call is rejected, naming them. */
    readonly recordEvents: ((events: ReadonlyArray<ActionEvent>) => Effect.Effect<void, RecordError>) & {
      /** The same for events that are still encoded. Like `forMany`, it does not outlive a wrapper. */
      readonly forEncoded?: (events: ReadonlyArray<EncodedEvent>) => Effect.Effect<void, RecordError>
    }
    /** The state of each action's row, in the order asked; `undefined` where there is none. */
    readonly check: (ids: ReadonlyArray<ActionId>) => Effect.Effect<ReadonlyArray<StoredState | undefined>, QueryError>
    /** The next open rows that were reported with this `origin.source`, after the given one. Empty at the end. */
    readonly listOpen: (source: string, after?: ActionId) => Effect.Effect<ReadonlyArray<OpenAction>, QueryError>
    /** An action's details. */
    readonly get: (id: ActionId) => Effect.Effect<ActionDetails, ActionError>
    /** The details of a run's root action. */
    readonly getRun: (id: RunId) => Effect.Effect<ActionDetails, ActionError>
    /** One page of runs or actions. */
    readonly list: (query: ListQuery) => Effect.Effect<Page, QueryError>
    /** An action's details, now and after each change. A slow reader skips states, but the last is always terminal. */
    readonly watch: (id: ActionId) => Stream.Stream<ActionDetails, ActionError>
  }
>() {}

/** Whether records may share their messages. A wrapper or a stand-in, known by its lack of `forMany`, might change them. */
export const takesSharedRecords = (runs: RunService["Type"]): boolean => runs.record.forMany !== undefined
