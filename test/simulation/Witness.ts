import type { ActionId } from "../../src/domain/ActionId.js"
import type { ActionUpdate } from "../../src/domain/Report.js"
import type { StoredObject } from "../../src/layers/memory/MemoryCluster.js"
import { type Action, covers, hasEnded, type History, isSame, isTrueEnd, type Life, show } from "./History.js"
import { longestDelay, type World } from "./World.js"

/** What one watcher has been told of one object. The numbers are steps of `History`. */
export interface Knowledge {
  firstSeenAt: number
  /** When it first learnt the end, or heard of the deletion, upon which it must report the end again. */
  endSeenAt: number
  lastAnswer?: "ok" | "ActionNotFound"
  /** A look that lacked the object was followed by a watch event about it. */
  mayBeForgotten?: boolean
}

/** Stands at the edge of one watcher process, notes what it is told, and checks what it does. */
export class Witness {
  readonly knowledge = new Map<Life, Knowledge>()
  /** The step of the last list or direct read, from which the watcher may know of a deletion before its watch does. */
  lookedAt = 0
  private readonly readFinalAt = new Map<Action, number>()
  private readonly world: World
  private readonly history: History

  constructor(world: World, history: History) {
    this.world = world
    this.history = history
  }

  private lifeOf({ metadata }: StoredObject): Life {
    return this.history.lives.get(Date.parse(metadata.creationTimestamp))
  }

  private knowledgeOf({ status }: ActionUpdate) {
    return this.knowledge.get(this.history.lives.get(status.startedAt))
  }

  saw(object: StoredObject, how: "listed" | "changed" | "deleted"): void {
    const [life, step] = [this.lifeOf(object), this.history.step()]
    const known = this.knowledge.get(life) ?? { firstSeenAt: step, endSeenAt: 0 }
    const { conditions = [] } = (object.status ?? {}) as { conditions?: Array<{ type: string }> }
    if (how === "deleted") known.endSeenAt = step
    else if (conditions.some(({ type }) => type !== "Progressing")) known.endSeenAt ||= step
    known.mayBeForgotten ||= how !== "listed" && life.deletedAt < this.lookedAt
    this.knowledge.set(life, known)
  }

  /** The watcher sends a record. */
  records(record: ActionUpdate): void {
    const known = this.knowledgeOf(record)
    if (known?.lastAnswer === "ActionNotFound") this.world.count("re-record")
    if (known?.lastAnswer !== "ok") return
    if (known.mayBeForgotten) this.world.count("forgotten object")
    else this.world.fail("re-record", `${record.id.name} was recorded again with no ActionNotFound`)
  }

  /** The run service has just decided on its answer to a write. */
  decided({ id, origin, status }: ActionUpdate, answer: string): void {
    const action = this.history.actions.get(id.name)
    const { row } = action
    if (answer === "ActionNotFound" && row !== undefined) {
      this.world.fail("re-record", `${id.name} was said to have no row, and has ${show(row)}`)
    }
    if (answer !== "ok") return
    if (!covers(row, status)) this.world.fail("durable", `${id.name} ${show(status)} was acknowledged on ${show(row)}`)
    else if (origin !== undefined && !hasEnded(status) && !hasEnded(row)) action.hasOrigin = true
  }

  /** The answer has reached the watcher. */
  heard(write: ActionUpdate, answer: string): void {
    const known = this.knowledgeOf(write)
    if (known !== undefined && (answer === "ok" || answer === "ActionNotFound")) known.lastAnswer = answer
  }

  /** The run service has just read these rows for the watcher. */
  read(ids: ReadonlyArray<ActionId>): void {
    for (const { name } of ids) {
      const action = this.history.actions.get(name)
      if (action?.row !== undefined && isTrueEnd(action.row)) this.readFinalAt.set(action, this.world.time.now)
    }
  }

  /** The watcher's receipt has just landed on this object. */
  labelled(object: StoredObject): void {
    const { action, state } = this.lifeOf(object)
    const { lives, name, row, undoneAt } = action
    this.world.count("receipt")
    const isFinal = row !== undefined && isTrueEnd(row) && (lives.length > 1 || isSame(row, state))
    if (hasEnded(state) && isFinal) return
    // The answer to the read, and then the patch, were under way.
    const wasJustFinal = this.world.time.now - this.readFinalAt.get(action) <= 2 * longestDelay
    if (hasEnded(state) && (undoneAt > 0 || lives.length > 1) && wasJustFinal) this.world.count("receipt overtaken")
    else this.world.fail("receipt", `${name} is ${show(state)}, and got a receipt for ${show(row)}`)
  }
}
