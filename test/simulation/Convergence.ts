/** What a row must be once faults have stopped, and the only reasons for which it may be less. */
import type { MemoryTables } from "../../src/layers/memory/MemoryTables.js"
import { type Action, attemptOf, covers, hasEnded, hasFailed, isPresumed, isSame, isTrueEnd } from "./History.js"
import type { Witness } from "./Witness.js"
import type { Excuse } from "./World.js"

/** What a row is judged by. `witnesses` are those of the watchers that still run. */
export interface Evidence {
  readonly tables: MemoryTables["Type"]
  readonly witnesses: ReadonlyArray<Witness>
  readonly hasGuard: boolean
  readonly hasChildren: boolean
}

type Judgement = "right" | "wrong" | Excuse

/** The row has the object's phase and attempt. It also needs the end's time and, if that could be known, its error. */
const judgeDetails = (action: Action, { tables }: Evidence, needsError: boolean): Judgement => {
  const { state } = action.lives.at(-1)
  const isExplained = tables.events.get(action.key)?.some(({ phase }) => phase === state.phase)
  if (action.lives.length > 1) return "right"
  if (needsError && hasFailed(state) && !isExplained) return "wrong"
  if (state.endedAt === undefined || state.endedAt === action.row.endedAt) return "right"
  return action.wasEndedByFlyte ? "end time by Flyte" : "wrong"
}

/** Whether the row is as it is because of another object with the same name. */
const isFromNamesake = ({ lives, row }: Action) =>
  lives.length > 1 &&
  lives.some(({ state }) => (isTrueEnd(row) ? state.phase === row.phase : attemptOf(state) >= attemptOf(row)))

const judgeExisting = (action: Action, evidence: Evidence): Judgement => {
  const { name, row } = action
  const { state } = action.lives.at(-1)
  if (!covers(row, state) || (hasEnded(state) && !isTrueEnd(row))) return "wrong"
  if (isSame(row, state)) return judgeDetails(action, evidence, true)
  if (name === "a0" && evidence.hasChildren && isSame(row, { ...state, phase: "RUNNING" })) return "parent ahead"
  return isFromNamesake(action) ? "name reused" : "wrong"
}

const judgeDeleted = (action: Action, evidence: Evidence): Judgement => {
  const { hasOrigin, lives, row, undoneAt, wasLost } = action
  const life = lives.at(-1)
  const known = evidence.witnesses.flatMap(({ knowledge }) => knowledge.get(life) ?? [])
  const wasEndSeen = known.some(({ endSeenAt }) => endSeenAt > undoneAt)
  const wasSeen = wasEndSeen || known.some(({ firstSeenAt }) => firstSeenAt > undoneAt)
  if (row === undefined)
    return wasSeen || (evidence.hasGuard && life.state.endedAt && !wasLost) ? "wrong" : "never seen"
  if (isSame(row, life.state)) return judgeDetails(action, evidence, wasEndSeen)
  if (lives.length > 1) {
    // A namesake's later attempt can keep this object's end out.
    const isOvertaken = attemptOf(row) > attemptOf(life.state)
    if (isTrueEnd(row) || (isPresumed(row) && isOvertaken)) return isFromNamesake(action) ? "name reused" : "wrong"
    if (!hasEnded(row) && isOvertaken) return hasOrigin ? "wrong" : "no origin"
  }
  // While an object exists its watcher remembers how it stands, though not its spec.
  const remembered = !wasLost && undoneAt < life.deletedAt ? known : []
  const isGuarded = evidence.hasGuard && life.state.endedAt !== undefined && undoneAt === 0
  if (wasEndSeen || isGuarded || remembered.some(({ endSeenAt }) => endSeenAt > 0)) return "wrong"
  if (hasEnded(row)) return isPresumed(row) ? "end unseen" : "wrong"
  return wasSeen || hasOrigin || remembered.length > 0 ? "wrong" : "no origin"
}

/** How an action's row stands to its last TaskAction. */
export const judge = (action: Action, evidence: Evidence): Judgement =>
  (action.lives.at(-1).deletedAt === undefined ? judgeExisting : judgeDeleted)(action, evidence)
