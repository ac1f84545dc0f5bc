/** The requests that both servers are sent, in order. Each action's name says what it is for. */
import { Effect } from "effect"
import * as Process from "../support/servers/Process.js"
import * as Wire from "./Wire.js"
import { actionId } from "./World.js"

const at = (second: number) => new Date(Date.UTC(2026, 0, 1, 0, 0, second)).toISOString()
const phase = (name: string) => `ACTION_PHASE_${name}`

/** A task, as `RecordAction` and `CreateRun` take it. */
export const task = (name = "example.main") => {
  const id = { project: "flytesnacks", domain: "development", name, version: "v1" }
  return { id, spec: { taskTemplate: { id, type: "python" }, shortName: "short", environment: { name: "example" } } }
}

/** A `RecordActionRequest`. Any action but `a0` is a child of `a0`. */
export const record = (name: string, rest: object = { task: task() }, run = "run1") => ({
  actionId: actionId(name, run),
  parent: name === "a0" ? "" : "a0",
  inputUri: `s3://data/${name}/inputs.pb`,
  ...rest
})

/** An `UpdateActionStatusRequest` for the first attempt, unless `rest` says otherwise. */
export const update = (name: string, to: string, rest: object = {}, run = "run1") => ({
  actionId: actionId(name, run),
  status: { phase: phase(to), attempts: 1, startTime: at(0), ...rest }
})

const event = (name: string, to: string, second: number, rest: object = {}) => ({
  id: actionId(name),
  attempt: 1,
  phase: phase(to),
  updatedTime: at(second),
  reportedTime: at(second),
  cluster: "east",
  ...rest
})

const ended = { endTime: at(60) }
const errorInfo = { message: "out of memory", kind: "KIND_USER" }
const logs = {
  logContext: { primaryPodName: "pod", pods: [{ namespace: "flyte", podName: "pod" }] },
  logInfo: [{ name: "pod", uri: "https://logs.example.com/pod" }],
  clusterEvents: [{ occurredAt: at(2), message: "Pulled the image", type: "TYPE_NORMAL", reason: "Pulled", count: 1 }]
}
const outputs = { outputUri: "s3://data/outputs.pb", reportUri: "s3://data/report.html" }
const trace = (to: string) => ({
  trace: { name: "fetch", phase: phase(to), startTime: at(5), endTime: at(7), outputs, spec: { interface: {} } }
})
const condition = { condition: { name: "approve", prompt: "Continue?", type: { simple: "BOOLEAN" } } }
const signal = { output: { scalar: { primitive: { boolean: true } } }, principal: { user: { id: { subject: "u1" } } } }

const recordAction = (request: object) => ["RecordAction", request] as const
const updateStatus = (request: object) => ["UpdateActionStatus", request] as const
const events = (...list: Array<object>) => ["RecordActionEvents", { events: list }] as const
const life = (name: string, ...states: Array<[string, object?]>) => [
  recordAction(record(name)),
  ...states.map(([to, rest]) => updateStatus(update(name, to, rest)))
]
const root = (run: string, name: string, second: number, to: string, rest: object = {}) => [
  recordAction(record("a0", { task: task(name), subject: "u1" }, run)),
  updateStatus(update("a0", to, { startTime: at(second), ...rest }, run))
]

const writes: Record<string, ReadonlyArray<readonly [method: string, request: object]>> = {
  roots: [
    ...root("run1", "example.main", -1, "RUNNING"),
    ...root("run2", "example.main", 10, "SUCCEEDED", ended),
    ...root("run3", "other.train", 20, "FAILED", ended)
  ],
  success: [
    recordAction(record("success", { task: task("other.train"), group: "g" })),
    events(event("success", "QUEUED", 0), event("success", "RUNNING", 2, logs)),
    updateStatus(update("success", "RUNNING")),
    events(event("success", "SUCCEEDED", 60, { ...logs, clusterEvents: [], outputs, cacheStatus: "CACHE_POPULATED" })),
    updateStatus(update("success", "SUCCEEDED", { ...ended, cacheStatus: "CACHE_POPULATED" }))
  ],
  failure: [
    ...life("failure", ["RUNNING"], ["FAILED", ended]),
    events(event("failure", "RUNNING", 0), event("failure", "FAILED", 60, { errorInfo }))
  ],
  running: [...life("running", ["RUNNING"], ["QUEUED"]), events(event("running", "RUNNING", 0, logs))],
  twice: [...life("twice", ["INITIALIZING"]), recordAction(record("twice", { task: task(), group: "second" }))],
  retry: [
    ...life("retry", ["RUNNING"], ["QUEUED", { attempts: 2 }]),
    events(event("retry", "RUNNING", 0), event("retry", "QUEUED", 9, { attempt: 2 }))
  ],
  promoted: life("promoted", ["RUNNING", { attempts: 2, cacheStatus: "CACHE_MISS" }], ["RUNNING", { attempts: 0 }]),
  reopened: life("reopened", ["FAILED", ended], ["RUNNING"]),
  overwritten: life("overwritten", ["SUCCEEDED", ended], ["FAILED", ended]),
  swept: [
    ...life("swept", ["SUCCEEDED", ended]),
    events(event("swept", "RUNNING", 0, logs), event("swept", "SUCCEEDED", 60, { outputs })),
    events(event("swept", "ABORTED", 3600))
  ],
  timeout: [...life("timeout", ["TIMED_OUT", ended]), events(event("timeout", "TIMED_OUT", 60, { errorInfo }))],
  aborted: [...life("aborted"), updateStatus({ ...update("aborted", "ABORTED", ended), abortReason: "not needed" })],
  trace: [recordAction(record("trace", trace("SUCCEEDED"))), recordAction(record("failedtrace", trace("FAILED")))],
  condition: [
    recordAction(record("paused", condition)),
    updateStatus(update("paused", "PAUSED")),
    recordAction(record("signalled", condition)),
    updateStatus({ ...update("signalled", "SUCCEEDED", ended), ...signal })
  ],
  missing: [updateStatus(update("missing", "RUNNING")), events(event("missing", "RUNNING", 0)), events()],
  noSpec: [recordAction(record("nospec", {}))],
  noId: [recordAction({ task: task() }), updateStatus({ status: { phase: phase("RUNNING") } })],
  proxy: [
    ["Record", { events: [event("twice", "INITIALIZING", 0)] }],
    ["Record", {}]
  ],
  stream: [
    ["RecordActionStream", { request: record("streamed") }],
    ["UpdateActionStatusStream", { nonce: "7", request: update("streamed", "RUNNING") }],
    ["RecordActionEventStream", { nonce: "8", request: { event: event("streamed", "RUNNING", 0) } }]
  ]
}

const send = (url: string, method: string, request: object) => {
  const path = `workflow.${method === "Record" ? "EventsProxyService" : "InternalRunService"}/${method}`
  return method.endsWith("Stream")
    ? Wire.open(url, path, [request]).pipe(
        Effect.tap((seen) =>
          Process.eventually(Effect.suspend(() => (seen.end === "open" ? Effect.fail(seen) : Effect.void)))
        ),
        Effect.map((seen) => structuredClone(seen)),
        Effect.scoped
      )
    : Wire.call(url, path, request)
}

/** Sends every write, and gives the replies by name. */
export const sendAll = (url: string) =>
  Effect.forEach(
    Object.entries(writes).flatMap(([name, steps]) => steps.map((step, index) => [`${name}#${index}`, step] as const)),
    ([name, [method, request]]) =>
      Effect.map(send(url, method, request), (reply) => [`${method} ${name}`, reply] as const)
  ).pipe(Effect.map(Object.fromEntries))
