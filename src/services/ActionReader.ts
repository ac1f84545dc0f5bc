import { Context, type Effect } from "effect"
import type { ActionId, RunId } from "../domain/ActionId.js"
import type { ActionRow, Snapshot } from "../domain/ActionRow.js"
import type { PhaseCounts } from "../domain/ActionTree.js"
import type { QueryError } from "../domain/Errors.js"
import type { ListPlan } from "../domain/ListPlan.js"

/** The most events that an action's details are built from. Those of the earliest attempts are left out. */
export const eventsPerAction = 2_000

/** Stands for a run's root action, whatever its name. No action has an empty name. */
export const rootOf = ({ domain, project, run }: RunId): ActionId => ({ project, domain, run, name: "" })

/** A point in the history of the tables. */
export interface Mark {
  /** Every write that was not yet committed has this number or a later one. It can go back when a backup is restored. */
  readonly sequence: number | undefined
  /** The database's time, in microseconds. */
  readonly time: number
}

type Each<A> = (ids: ReadonlyArray<ActionId>) => Effect.Effect<ReadonlyArray<A | undefined>, QueryError>

/** Reads Flyte's tables. Reads by id answer in the order asked, with `undefined` only where there truly is no row. */
export class ActionReader extends Context.Tag("flyte-recorder/ActionReader")<
  ActionReader,
  {
    /** Each action's details. Takes `rootOf` too. */
    readonly snapshots: Each<Snapshot>
    /** The revision that each action's snapshot would have, at far less cost. Takes `rootOf` too. */
    readonly revisions: Each<string>
    /** Each action's row. */
    readonly rows: Each<ActionRow>
    /** The rows of a plan, and one more than its limit if there is one. */
    readonly list: (plan: ListPlan) => Effect.Effect<ReadonlyArray<ActionRow>, QueryError>
    /** How many actions of a run are in each phase, leaving out the one with the root's usual name. */
    readonly countPhases: (run: RunId) => Effect.Effect<PhaseCounts, QueryError>
    /** The present point in history. */
    readonly mark: () => Effect.Effect<Mark, QueryError>
    /** The rows of one run, or the roots of all, that were written since a mark, and perhaps others. */
    readonly writtenSince: (of: RunId | "runs", mark: Mark) => Effect.Effect<ReadonlyArray<ActionRow>, QueryError>
  }
>() {}
