import { Clock, Effect, Layer } from "effect"
import { type ActionId, actionKey, rootName, type RunId, runKey } from "../../domain/ActionId.js"
import { type ActionRow, type DetailedRow, snapshotOf } from "../../domain/ActionRow.js"
import type { PhaseCounts } from "../../domain/ActionTree.js"
import { meets } from "../../domain/ListFilter.js"
import { type ListPlan, positionIn } from "../../domain/ListPlan.js"
import type { Position } from "../../domain/PageToken.js"
import { phaseNumber } from "../../domain/Phase.js"
import { ActionReader, eventsPerAction } from "../../services/ActionReader.js"
import { type MemoryRow, MemoryTables } from "./MemoryTables.js"

const micros = (millis: number) => Math.round(millis * 1000)

const rowOf = ({ definition, id, revision, status, updatedAt }: MemoryRow): ActionRow => ({
  project: id.project,
  domain: id.domain,
  run_name: id.run,
  name: id.name,
  parent_action_name: definition.parent,
  action_group: definition.group,
  action_type: definition.actionType,
  phase: phaseNumber(status.phase),
  attempts: status.attempts,
  cache_status: status.cacheStatus,
  created_at: micros(status.startedAt),
  updated_at: micros(updatedAt),
  ended_at: status.endedAt === undefined ? undefined : micros(status.endedAt),
  duration_ms: status.endedAt === undefined ? undefined : Math.round(status.endedAt - status.startedAt),
  function_name: definition.functionName,
  task_project: definition.taskProject,
  task_domain: definition.taskDomain,
  task_name: definition.taskName,
  task_version: definition.taskVersion,
  task_type: definition.taskType,
  task_short_name: definition.shortName,
  environment_name: definition.environment,
  run_source: "",
  created_by_subject: definition.createdBySubject,
  trigger_name: undefined,
  trigger_task_name: undefined,
  trigger_revision: undefined,
  created_by: definition.createdBy,
  run_spec: definition.runSpec,
  action_spec: definition.actionSpec,
  revision: String(revision)
})

const comparing = (plan: ListPlan) => (left: Position, right: Position) => {
  for (const [index, { descending }] of plan.order.entries()) {
    const [a, b] = [left[index], right[index]]
    if (a !== b) return (a === undefined || (b !== undefined && a > b)) === descending ? -1 : 1
  }
  return 0
}

const isRoot = (row: MemoryRow) => row.definition.parent === undefined

/** Reads the in-memory tables. */
export const make = Effect.map(MemoryTables, (tables) => {
  const rowsOf = (of: RunId | "runs" | "actions") =>
    [...tables.actions.values()].filter((row) =>
      typeof of === "string" ? of === "actions" || isRoot(row) : runKey(row.id) === runKey(of)
    )

  const find = (id: ActionId): MemoryRow | undefined => {
    if (id.name !== "") return tables.actions.get(actionKey(id))
    const usual = tables.actions.get(actionKey({ ...id, name: rootName }))
    return usual && isRoot(usual) ? usual : rowsOf(id).find(isRoot)
  }

  const detailed = (row: MemoryRow): DetailedRow => {
    const events = tables.events.get(actionKey(row.id)) ?? []
    return {
      ...rowOf(row),
      revision: `${row.revision}:${events.length}`,
      detailed_info: row.definition.detailedInfo,
      abort_reason: row.status.abortReason,
      events: events
        .toSorted(
          (a, b) => a.attempt - b.attempt || phaseNumber(a.phase) - phaseNumber(b.phase) || a.version - b.version
        )
        .slice(-eventsPerAction)
        .map((event) => event.info)
    }
  }

  const each =
    <A>(read: (row: MemoryRow) => A) =>
    (ids: ReadonlyArray<ActionId>) =>
      Effect.sync(() => ids.map(find).map((row) => row && read(row)))

  const list = (plan: ListPlan) => {
    const compare = comparing(plan)
    const paused = new Set(rowsOf("actions").flatMap(({ id, status }) => (status.phase === "PAUSED" ? runKey(id) : [])))
    return rowsOf(plan.of)
      .filter(({ id }) => !plan.pausedOnly || paused.has(runKey(id)))
      .map(rowOf)
      .filter((row) => plan.conditions.every((condition) => meets(row, condition)))
      .map((row) => ({ row, position: positionIn(plan, row) }))
      .filter(({ position }) => plan.after === undefined || compare(position, plan.after) > 0)
      .sort((a, b) => compare(a.position, b.position))
      .slice(0, plan.limit + 1)
      .map(({ row }) => row)
  }

  return ActionReader.of({
    snapshots: each((row) => snapshotOf(detailed(row))),
    revisions: each((row) => detailed(row).revision),
    rows: each(rowOf),
    list: (plan) => Effect.sync(() => list(plan)),
    countPhases: (run) =>
      Effect.sync(() => {
        const counts: PhaseCounts = {}
        for (const { id, status } of rowsOf(run)) {
          if (id.name !== rootName) counts[status.phase] = (counts[status.phase] ?? 0) + 1
        }
        return counts
      }),
    mark: () => Effect.map(Clock.currentTimeMillis, (now) => ({ sequence: tables.commits, time: micros(now) })),
    writtenSince: (of, { sequence, time }) =>
      Effect.sync(() =>
        rowsOf(of)
          .filter((row) =>
            sequence === undefined ? of !== "runs" || micros(row.updatedAt) >= time : row.revision >= sequence
          )
          .map(rowOf)
      )
  })
})

/** An `ActionReader` over the in-memory tables. */
export const layer: Layer.Layer<ActionReader, never, MemoryTables> = Layer.effect(ActionReader, make)
