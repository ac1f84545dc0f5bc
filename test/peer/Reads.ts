/** The twelve reads and streams, asked about the rows that Writes.ts leaves. */
import { Effect, Predicate } from "effect"
import * as Wire from "./Wire.js"
import { actionId, runId, soon } from "./World.js"

/** Nothing marks the end of a snapshot, so streams are given this long after their first answer. */
const SNAPSHOT_TIME = "2 seconds"

/** These may wait for their run, and then never answer. */
const mayStaySilent = ["WatchRunDetails missing", "WatchActions missing"]

type Read = readonly [method: string, name: string, request: object]

const projectId = { name: "flytesnacks", domain: "development" }
const train = { project: "flytesnacks", domain: "development", name: "other.train" }
const filter = (field: string, fn: string, ...values: Array<string>) => ({ field, function: fn, values })
const where = (...parts: Parameters<typeof filter>) => ({ request: { filters: [filter(...parts)] } })
const sorted = (key: string, direction: string) => ({ request: { sortByFields: [{ key, direction }] } })
const each = (method: string, requests: Record<string, object>, common: object = {}) =>
  Object.entries(requests).map(([name, request]): Read => [method, name, { ...common, ...request }])
const about = (method: string, names: string, request: (name: string) => object) =>
  names.split(" ").map((name): Read => [method, name, request(name)])
const action = (name: string) => ({ actionId: actionId(name) })
const run = (name: string) => ({ runId: runId(name) })

const reads: ReadonlyArray<Read> = [
  ...about("GetRunDetails", "run1 missing", run),
  ...about("GetActionDetails", "success failure running retry swept timeout aborted", action),
  ...about("GetActionDetails", "trace paused signalled missing", action),
  ["GetActionDetails", "org", { actionId: { run: { ...runId(), org: "acme" }, name: "success" } }],
  ["GetActionDetails", "noId", {}],
  ...about("GetActionDataURIs", "success failure swept trace signalled missing", action),
  ...about("GetActionLogContext", "success running failure swept missing", (name) => ({ ...action(name), attempt: 1 })),
  ...each("ListRuns", {
    all: {},
    org: { org: "acme" },
    project: { projectId },
    taskName: { taskName: train },
    taskId: { taskId: { ...train, version: "v2" } },
    trigger: { triggerName: { ...train, taskName: train.name } },
    paused: { pausedActionsOnly: true },
    page: { request: { limit: 2 } },
    offset: { request: { token: "2" } },
    tooLong: { request: { limit: 201 } },
    oldest: sorted("created_at", "ASCENDING"),
    longest: sorted("duration_ms", "DESCENDING"),
    tiesAscending: sorted("task_name", "ASCENDING"),
    tiesDescending: sorted("task_name", "DESCENDING"),
    oldSort: { request: { sortBy: { key: "run_name" } } },
    equal: where("phase", "EQUAL", "5"),
    notEqual: where("task_name", "NOT_EQUAL", train.name),
    after: where("created_at", "GREATER_THAN", "2026-01-01T00:00:10Z"),
    since: where("created_at", "GREATER_THAN_OR_EQUAL", "2026-01-01T00:00:10Z"),
    less: where("duration_ms", "LESS_THAN", "50000"),
    atMost: where("duration_ms", "LESS_THAN_OR_EQUAL", "50000"),
    contains: where("task_name", "CONTAINS", "train"),
    anyCase: where("task_name", "CONTAINS_CASE_INSENSITIVE", "TRAIN"),
    endsWith: where("run_name", "ENDS_WITH", "2"),
    notEndsWith: where("run_name", "NOT_ENDS_WITH", "2"),
    in: where("phase", "VALUE_IN", "5", "6"),
    inOne: where("phase", "VALUE_IN", "5"),
    notIn: where("phase", "VALUE_NOT_IN", "5", "6"),
    wildcard: where("run_name", "CONTAINS", "r_n"),
    sdkField: where("created_by", "EQUAL", "u1"),
    label: where("labels.team", "EXISTS"),
    triggerType: where("trigger_type", "EQUAL", "x"),
    illTyped: where("phase", "EQUAL", "x"),
    unknownField: where("nothing", "EQUAL", "x")
  }),
  ...each(
    "ListActions",
    { all: {}, conditions: where("action_type", "EQUAL", "3"), missing: run("missing") },
    run("run1")
  ),
  ...about("WatchRunDetails", "run1 run2 missing", run),
  ...about("WatchActionDetails", "success running signalled missing", action),
  ...each("WatchRuns", { project: { projectId }, task: { taskId: { ...train, version: "v1" } } }),
  ...each(
    "WatchActions",
    {
      all: {},
      phase: { filter: [filter("PHASE", "VALUE_IN", "8", "9")] },
      name: { filter: [filter("NAME", "CONTAINS_CASE_INSENSITIVE", "TRAIN")] },
      unknownField: { filter: [filter("nothing", "EQUAL", "x")] },
      missing: run("missing")
    },
    run("run1")
  ),
  ...about("WatchClusterEvents", "success running aborted missing", (name) => ({ id: actionId(name), attempt: 1 })),
  ...each(
    "WatchGroups",
    { all: {}, filtered: where("task_name", "EQUAL", train.name), late: { startDate: "2026-01-01T00:00:15Z" } },
    { projectId, startDate: "2025-01-01T00:00:00Z", endDate: "2026-02-01T00:00:00Z" }
  )
]

const nameOf = (item) => {
  const id = (item.action ?? item).id
  return item.taskName ?? `${id.run.name}/${id.name}`
}

/** Lists go by name, so that one extra item is one difference. `order` keeps the sequence where it is promised. */
const byName = (reply) => {
  const { actions, runs, enrichedActions, taskGroups, ...rest } = reply
  // Flyte gives a group's counts in random order.
  for (const group of taskGroups ?? []) group.phaseCounts.sort((a, b) => a.phase.localeCompare(b.phase))
  const ordered = actions ?? runs
  const items = ordered ?? enrichedActions ?? taskGroups
  return items === undefined
    ? rest
    : {
        ...rest,
        order: ordered?.map(nameOf).join(" "),
        ...Object.fromEntries(items.map((item) => [nameOf(item), item]))
      }
}

const silent = (replies) =>
  replies
    .filter(([name, { end, messages }]) => end === "open" && messages.length === 0 && !mayStaySilent.includes(name))
    .map(([name]) => name)

/** Asks everything at once, and gives the replies by name. */
export const askAll = (url: string) =>
  Effect.forEach(reads, ([method, name, request]) => {
    const path = `workflow.RunService/${method}`
    const reply = method.startsWith("Watch") ? Wire.open(url, path, [request]) : Wire.call(url, path, request)
    return Effect.map(reply, (answer) => [`${method} ${name}`, answer] as const)
  }).pipe(
    Effect.tap((replies) =>
      soon(
        "streams that have not answered",
        Effect.sync(() => silent(replies)),
        []
      )
    ),
    Effect.zipLeft(Effect.sleep(SNAPSHOT_TIME)),
    Effect.map((replies) =>
      replies.map(([name, reply]) => [
        name,
        Predicate.hasProperty(reply, "messages") ? { ...reply, messages: reply.messages.map(byName) } : byName(reply)
      ])
    ),
    Effect.map(Object.fromEntries),
    Effect.scoped
  )
