import { Array as Arr, Effect, Random } from "effect"
import type { TaskActionPhase } from "../../src/layers/memory/TaskActionBuilder.js"

const actionsPerRun = 25
const longestStartMillis = 4_000
const longestStepMillis = 1_200

/** A state that the executor gives an action. It aborts one by deleting it. */
export interface Step {
  readonly phase: TaskActionPhase | "ABORTED"
  readonly attempts: number
}

/** What the executor will do with an action after creating it. */
export interface ActionPlan {
  readonly name: string
  readonly startsAfterMillis: number
  readonly stepMillis: number
  readonly steps: ReadonlyArray<Step>
}

export interface RunPlan {
  readonly run: string
  readonly root: ActionPlan
  readonly children: ReadonlyArray<ActionPlan>
}

/** Each QUEUED is a retry. */
const stepsOf = (...phases: Array<Step["phase"]>) =>
  Arr.mapAccum(phases, 1, (last, phase): [number, Step] => {
    const attempts = phase === "QUEUED" ? last + 1 : last
    return [attempts, { phase, attempts }]
  })[1]

const lives = Arr.flatten([
  Arr.replicate(stepsOf("SUCCEEDED"), 8),
  Arr.replicate(stepsOf("RUNNING", "SUCCEEDED"), 4),
  [
    stepsOf("INITIALIZING", "RUNNING", "SUCCEEDED"),
    stepsOf("RUNNING", "QUEUED", "RUNNING", "SUCCEEDED"),
    stepsOf("RUNNING", "QUEUED", "FAILED"),
    stepsOf("RUNNING", "FAILED"),
    stepsOf("FAILED"),
    stepsOf("TIMED_OUT"),
    stepsOf("RUNNING", "ABORTED"),
    stepsOf("ABORTED")
  ]
])
const rootLives = [stepsOf("RUNNING", "SUCCEEDED"), stepsOf("RUNNING", "FAILED")]

const planAction = (name: string, choices: ReadonlyArray<ReadonlyArray<Step>>) =>
  Effect.all({
    name: Effect.succeed(name),
    startsAfterMillis: Random.nextIntBetween(0, longestStartMillis),
    stepMillis: Random.nextIntBetween(0, longestStepMillis),
    steps: Effect.map(Random.nextIntBetween(0, choices.length), (index) => choices[index])
  })

/** Runs that have this many actions in all. */
export const planRuns = (prefix: string, actions: number): Effect.Effect<Array<RunPlan>> =>
  Effect.forEach(Arr.chunksOf(Arr.range(1, actions), actionsPerRun), ([, ...children], index) =>
    Effect.all({
      run: Effect.succeed(`${prefix}r${index}`),
      root: planAction("a0", rootLives),
      children: Effect.forEach(children, (number) => planAction(`a${number}`, lives))
    })
  )
