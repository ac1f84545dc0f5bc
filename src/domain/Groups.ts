import { create } from "@bufbuild/protobuf"
import { durationFromMs } from "@bufbuild/protobuf/wkt"
import { Array, Number, Order } from "effect"
import type { Action } from "./Action.js"
import { type TaskGroup, TaskGroupSchema } from "./idl/flyteidl2/workflow/run_definition_pb.js"
import { isFailure, phaseNumber, phases } from "./Phase.js"
import { timestampOf } from "./Time.js"

/** How many of the newest runs are grouped, as in Flyte. */
export const groupedRuns = 1_000

const recentRuns = 10

const taskNameOf = (run: Action) => run.functionName || run.shortName || run.id.name

const groupOf = (runs: Array.NonEmptyReadonlyArray<Action>): TaskGroup => {
  const [latest] = runs
  const durations = runs.flatMap((run) => run.durationMs ?? [])
  const ends = runs.flatMap((run) => run.endedAt ?? [])
  return create(TaskGroupSchema, {
    taskName: taskNameOf(latest),
    shortName: latest.shortName,
    environmentName: latest.environment,
    totalRuns: BigInt(runs.length),
    latestRunTime: timestampOf(latest.startedAt),
    latestFinishedTime: ends.length > 0 ? timestampOf(Math.max(...ends)) : undefined,
    averageDuration:
      durations.length > 0 ? durationFromMs(Math.round(Number.sumAll(durations) / durations.length)) : undefined,
    averageFailureRate: Array.countBy(runs, (run) => isFailure(run.phase)) / runs.length,
    recentStatuses: runs.slice(0, recentRuns).map((run) => ({ runName: run.id.run, phase: phaseNumber(run.phase) })),
    phaseCounts: phases
      .map((phase) => ({ phase: phaseNumber(phase), count: BigInt(Array.countBy(runs, (run) => run.phase === phase)) }))
      .filter(({ count }) => count > 0n)
  })
}

/** Runs grouped by their task. The task with the newest run comes first. */
export const groupsOf = (runs: ReadonlyArray<Action>): ReadonlyArray<TaskGroup> => {
  const byTask = new Map<string, Array.NonEmptyArray<Action>>()
  for (const run of Array.sortWith(runs, (run) => -run.startedAt, Order.number)) {
    const group = byTask.get(taskNameOf(run))
    if (group) group.push(run)
    else byTask.set(taskNameOf(run), [run])
  }
  return [...byTask.values()].map(groupOf)
}
