import { receiptLabels } from "../../src/domain/Receipt.js"
import type { MemoryCluster, StoredObject } from "../../src/layers/memory/MemoryCluster.js"
import { conditionAction, taskAction, type TaskActionPhase } from "../../src/layers/memory/TaskActionBuilder.js"
import { epoch } from "../support/Records.js"
import { Action, attemptOf, hasEnded, type History, type Life, show } from "./History.js"
import type { World } from "./World.js"

/** The longest that a TaskAction stays as it is, until the calm. */
const longestStep = 6_000

/** What may follow each phase. A QUEUED that follows a later phase is a retry. */
const taskSteps = {
  QUEUED: ["INITIALIZING", "RUNNING", "RUNNING", "SUCCEEDED", "FAILED"],
  INITIALIZING: ["RUNNING", "RUNNING", "QUEUED", "FAILED"],
  RUNNING: ["SUCCEEDED", "SUCCEEDED", "FAILED", "QUEUED", "QUEUED"]
}
const conditionSteps = { QUEUED: ["PAUSED"], PAUSED: ["SUCCEEDED", "TIMED_OUT"] }

/** Whether the object has the recorder's own receipt. */
export const hasReceipt = ({ metadata }: StoredObject) =>
  Object.entries(receiptLabels("own", metadata.uid)).every(([key, value]) => metadata.labels[key] === value)

/** Plays Flyte's executor, its garbage collector and users who abort, for one run of a few actions. */
export const startExecutor = (
  world: World,
  history: History,
  cluster: MemoryCluster["Type"],
  options: { readonly hasGuard: boolean; readonly onChange: (life: Life, object: StoredObject) => void }
): void => {
  const { time } = world
  const later = (step: () => void) => time.after(world.pause(longestStep), () => world.isCalm || step())

  const write = (life: Life, phase?: TaskActionPhase) => {
    const { name } = life.action
    const { attempts, endedAt } = life.state
    const given = {
      name,
      phase,
      attempts,
      endedAt,
      createdAt: life.createdAt,
      parent: name === "a0" ? undefined : "a0"
    }
    const object = time.run(
      cluster.apply(name === "approval" ? conditionAction({ ...given, phase: phase ?? "QUEUED" }) : taskAction(given))
    )
    world.log(() => `TaskAction ${name} is ${show(life.state)} at version ${object.metadata.resourceVersion}`)
    options.onChange(life, object)
    later(() => act(life, object))
  }

  const create = (action: Action) => {
    const life: Life = { action, createdAt: epoch - 1000 * history.lives.size, state: { phase: "QUEUED", attempts: 1 } }
    history.lives.set(life.createdAt, life)
    action.lives.push(life)
    write(life)
  }

  const remove = (life: Life, object: StoredObject) => {
    const current = time.run(cluster.objects).find(({ metadata }) => metadata.uid === object.metadata.uid)
    if (options.hasGuard && hasEnded(life.state) && !hasReceipt(current)) {
      world.count("delete refused by the guard")
      return later(() => act(life, object))
    }
    world.count(options.hasGuard ? "delete with the guard on" : "delete with the guard off")
    if (!hasEnded(life.state)) life.state = { ...life.state, phase: "ABORTED" }
    life.deletedAt = history.step()
    time.run(cluster.remove(object.metadata.name))
    world.log(() => `TaskAction ${life.action.name} is deleted as ${show(life.state)}`)
    options.onChange(life, object)
    later(() => world.strikes("reused name", 0.5) && create(life.action))
  }

  const act = (life: Life, object: StoredObject) => {
    const { action, state } = life
    if (world.strikes("delete", hasEnded(state) ? 0.3 : 0.12)) return remove(life, object)
    if (hasEnded(state) || world.chance(0.3)) return later(() => act(life, object))
    const phase = world.pick<TaskActionPhase>((action.name === "approval" ? conditionSteps : taskSteps)[state.phase])
    const endedAt = hasEnded({ phase }) ? time.now - (time.now % 1000) : undefined
    life.state = { phase, attempts: attemptOf(state) + Number(phase === "QUEUED"), endedAt }
    write(life, phase)
  }

  for (const name of ["a0", ...["n1", "n2", "approval"].filter(() => world.chance(0.65))]) {
    const action = new Action(name)
    history.actions.set(name, action)
    time.after(world.pause(2 * longestStep), () => create(action))
  }
}
