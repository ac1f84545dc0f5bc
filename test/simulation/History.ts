/** What truly happened. The order of states is spelt out again here, so that no check leans on the rule it checks. */
import { actionKey } from "../../src/domain/ActionId.js"
import { type Phase, presumedPrefix } from "../../src/domain/Phase.js"
import type { RowStatus } from "../../src/domain/Rows.js"
import type { MemoryTables } from "../../src/layers/memory/MemoryTables.js"
import { actionId } from "../support/Records.js"
import type { World } from "./World.js"

/** A row, a report or a TaskAction, as far as the checks compare them. */
export interface State {
  readonly phase: Phase
  readonly attempts?: number | undefined
  readonly abortReason?: string | undefined
  readonly endedAt?: number | undefined
}

const livePhases: ReadonlyArray<Phase> = ["QUEUED", "INITIALIZING", "RUNNING", "PAUSED"]

export const hasEnded = ({ phase }: State) => !livePhases.includes(phase)
export const hasFailed = ({ phase }: State) => phase === "FAILED" || phase === "TIMED_OUT"
export const isPresumed = ({ abortReason, phase }: State) =>
  phase === "ABORTED" && abortReason?.startsWith(presumedPrefix) === true
export const isTrueEnd = (state: State) => hasEnded(state) && !isPresumed(state)
export const attemptOf = ({ attempts }: State) => attempts || 1
export const isSame = (a: State, b: State) =>
  a.phase === b.phase && attemptOf(a) === attemptOf(b) && isPresumed(a) === isPresumed(b)
export const show = (state: State | undefined) =>
  state ? `${isPresumed(state) ? "presumed " : ""}${state.phase}#${state.attempts ?? 0}` : "no row"

/** Whether a row holds a state, or one that rightly stands over it. */
export const covers = (row: State | undefined, state: State): boolean => {
  if (row === undefined) return false
  if (isPresumed(row)) return isPresumed(state) || !hasEnded(state)
  if (hasEnded(row) && !hasFailed(row)) return true
  if (state.phase === "ABORTED" && !hasEnded(row)) return false
  if (state.attempts && attemptOf(row) !== state.attempts) return attemptOf(row) > state.attempts
  return hasEnded(row) || (!hasEnded(state) && livePhases.indexOf(row.phase) >= livePhases.indexOf(state.phase))
}

const isBehind = (row: State | undefined, earlier: State) => !covers(row, { ...earlier, attempts: attemptOf(earlier) })

/** The life of one Kubernetes object. No two have the same `createdAt`, by which their reports are told apart. */
export interface Life {
  readonly action: Action
  readonly createdAt: number
  /** ABORTED once it is deleted unfinished. */
  state: State
  /** A step of `History`. */
  deletedAt?: number
}

/** One action: its objects, and what became of its row. */
export class Action {
  readonly lives: Array<Life> = []
  /** Every state that the row has had. */
  readonly states: Array<State> = []
  row: RowStatus | undefined
  /** The last step at which a restore or Flyte set the row back. */
  undoneAt = 0
  wasLost = false
  /** Whether the row is as a restore left it. */
  isRestored = false
  wasEndedByFlyte = false
  hasError = false
  /** Whether the database is sure to know which cluster reported the open row. */
  hasOrigin = false
  readonly name: string
  readonly key: string

  constructor(name: string) {
    this.name = name
    this.key = actionKey(actionId(name))
  }
}

/** Follows the tables, and checks each change that the recorder makes to them. */
export class History {
  readonly actions = new Map<string, Action>()
  /** By `createdAt`. */
  readonly lives = new Map<number, Life>()
  private steps = 0
  private readonly world: World
  private readonly tables: MemoryTables["Type"]

  constructor(world: World, tables: MemoryTables["Type"]) {
    this.world = world
    this.tables = tables
  }

  /** A number that orders all that happens, also within a millisecond. */
  step(): number {
    return ++this.steps
  }

  /** To be called after every write to the tables. */
  observe(writer: "recorder" | "Flyte" | "restore"): void {
    for (const action of this.actions.values()) {
      const [before, after] = [action.row, this.tables.actions.get(action.key)?.status]
      // A backup can hold the same end without its error.
      const hadError = action.hasError
      action.hasError = this.tables.events.has(action.key)
      if (hadError && !action.hasError && writer === "restore") action.undoneAt = this.step()
      if (before === after) continue
      this.world.log(() => `row ${action.name}: ${show(before)} -> ${show(after)}, by ${writer}`)
      action.row = after
      action.isRestored = writer === "restore"
      if (after !== undefined) action.states.push(after)
      if (after === undefined || hasEnded(after)) action.hasOrigin = false
      if (writer === "recorder") this.checkChange(action, before, after)
      else if (before !== undefined && (isBehind(after, before) || (hasEnded(before) && !isSame(before, after)))) {
        action.undoneAt = this.step()
        action.wasLost ||= after === undefined
        if (writer === "Flyte") this.world.count("row set back by Flyte")
        if (after === undefined) this.world.count("row lost")
      }
    }
  }

  private checkChange({ lives, name }: Action, before: State | undefined, after: State | undefined) {
    const { world } = this
    const change = `${name} went from ${show(before)} to ${show(after)}`
    if (after === undefined) return world.fail("durable", change)
    if (before !== undefined && hasEnded(before)) {
      if (isPresumed(before) && isTrueEnd(after)) world.count("presumed end yields")
      else if (hasFailed(before) && lives.length > 1 && attemptOf(after) > attemptOf(before)) {
        world.count("failure reopened")
      } else if (!isSame(before, after) || before.endedAt !== after.endedAt) world.fail("final", change)
    } else if (before !== undefined && isBehind(after, before)) world.fail("durable", change)

    if (!hasEnded(after) || before?.phase === after.phase) return
    if (isPresumed(after)) world.count("presumed end")
    const isTrue = ({ deletedAt, state }: Life) =>
      isPresumed(after) ? deletedAt !== undefined : state.phase === after.phase
    if (!lives.some(isTrue)) world.fail("converges", `${change}, which no TaskAction did`)
  }
}
