import { create, type DescMessage, type MessageInitShape, toBinary } from "@bufbuild/protobuf"
import { rootName } from "../../domain/ActionId.js"
import { LiteralSchema } from "../../domain/idl/flyteidl2/core/literals_pb.js"
import { TaskTemplateSchema } from "../../domain/idl/flyteidl2/core/tasks_pb.js"
import { SimpleType } from "../../domain/idl/flyteidl2/core/types_pb.js"
import { ConditionActionSchema } from "../../domain/idl/flyteidl2/workflow/run_definition_pb.js"
import { isFailure, isTerminal } from "../../domain/Phase.js"
import { objectNameOf } from "../../domain/TaskAction.js"

/** The type, reason and message of the condition that Flyte's executor sets for each phase. */
const conditions = {
  QUEUED: ["Progressing", "Queued", "Waiting to start"],
  INITIALIZING: ["Progressing", "Initializing", "Starting"],
  RUNNING: ["Progressing", "Executing", "Running"],
  PAUSED: ["Progressing", "Paused", "Waiting for a signal"],
  SUCCEEDED: ["Succeeded", "Completed", "Finished"],
  FAILED: ["Failed", "PermanentFailure", "The task failed"],
  TIMED_OUT: ["Failed", "TimedOut", "The deadline passed"]
} as const

/** The phases that a TaskAction can show. To abort one, delete it. */
export type TaskActionPhase = keyof typeof conditions

/** What tasks and conditions have in common. With no options: the root of `flytesnacks/development/run1`. */
export interface ActionOptions {
  readonly project?: string | undefined
  readonly domain?: string | undefined
  readonly run?: string | undefined
  readonly name?: string | undefined
  /** The parent action's name. Without it the action is the root of its run. */
  readonly parent?: string | undefined
  readonly group?: string | undefined
  /** Added to the labels that Flyte sets. */
  readonly labels?: Readonly<Record<string, string>> | undefined
  /** Without it there is no status, as before the executor's first look. */
  readonly phase?: TaskActionPhase | undefined
  /** Milliseconds since 1970; Kubernetes keeps whole seconds. The default is the start of 2026. */
  readonly createdAt?: number | undefined
  /** For a terminal phase. The default is a minute after `createdAt`. */
  readonly endedAt?: number | undefined
  /** For FAILED and TIMED_OUT. A text alone is the user's error. */
  readonly error?: string | { readonly message: string; readonly kind?: "USER" | "SYSTEM" | undefined } | undefined
}

/** The options of `taskAction`. */
export interface TaskOptions extends ActionOptions {
  readonly attempts?: number | undefined
  /** Flyte's `CatalogCacheStatus`. */
  readonly cacheStatus?: number | undefined
  readonly task?: {
    readonly name?: string | undefined
    readonly version?: string | undefined
    readonly type?: string | undefined
    readonly shortName?: string | undefined
    /** Pads the template to about this size, before base64. */
    readonly specBytes?: number | undefined
  }
}

/** The options of `conditionAction`. */
export interface ConditionOptions extends ActionOptions {
  readonly prompt?: string | undefined
  /** The answer. A bigint is Flyte's integer and a number its float. It makes the default phase SUCCEEDED. */
  readonly signal?: boolean | bigint | number | string | undefined
  readonly signalledBy?: string | undefined
}

/** A TaskAction in the API server's JSON. */
export interface TaskActionObject {
  readonly apiVersion: "flyte.org/v1"
  readonly kind: "TaskAction"
  readonly metadata: {
    readonly name: string
    readonly creationTimestamp: string
    readonly labels: Readonly<Record<string, string>>
  }
  readonly spec: Readonly<Record<"project" | "domain" | "runName" | "actionName", string> & Record<string, string>>
  readonly status?: Readonly<Record<string, unknown>>
}

const defaultCreatedAt = Date.UTC(2026, 0)
const defaultDurationMillis = 60_000

/** A time as Kubernetes writes it, in whole seconds. */
export const kubernetesTime = (millis: number): string => new Date(millis).toISOString().replace(/\.\d+Z$/, "Z")

const base64 = <Desc extends DescMessage>(desc: Desc, init: MessageInitShape<Desc>) =>
  Buffer.from(toBinary(desc, create(desc, init))).toString("base64")

const statusOf = (phase: TaskActionPhase, options: ActionOptions, reasonOverride?: string) => {
  const { createdAt = defaultCreatedAt, endedAt = createdAt + defaultDurationMillis } = options
  const [type, usualReason, usualMessage] = conditions[phase]
  const { kind = "USER", message = usualMessage } =
    typeof options.error === "string" ? { message: options.error } : (options.error ?? {})
  const reason = reasonOverride ?? usualReason
  const lastTransitionTime = kubernetesTime(isTerminal(phase) ? endedAt : createdAt)
  const current = { type, status: "True", reason, message: usualMessage, lastTransitionTime }
  return {
    conditions: isTerminal(phase) ? [{ ...current, type: "Progressing", status: "False" }, current] : [current],
    ...(isFailure(phase) && { errorState: { code: reason, kind, message } })
  }
}

const idOf = ({ domain = "development", name = rootName, project = "flytesnacks", run = "run1" }: ActionOptions) => ({
  project,
  domain,
  run,
  name
})

const build = (
  options: ActionOptions,
  actionType: "task" | "condition",
  spec: Readonly<Record<string, string>>,
  status: TaskActionObject["status"]
): TaskActionObject => {
  const { domain, name, project, run } = idOf(options)
  const { createdAt = defaultCreatedAt, group, parent } = options
  const runOutputBase = `s3://flyte-data/${project}/${domain}/${run}/`
  return {
    apiVersion: "flyte.org/v1",
    kind: "TaskAction",
    metadata: {
      name: objectNameOf({ run, name }),
      creationTimestamp: kubernetesTime(createdAt),
      labels: {
        "flyte.org/project": project,
        "flyte.org/domain": domain,
        "flyte.org/run": run,
        "flyte.org/action": name,
        "flyte.org/action-type": actionType,
        "flyte.org/is-root": String(parent === undefined),
        ...options.labels
      }
    },
    spec: {
      project,
      domain,
      runName: run,
      actionName: name,
      ...(parent !== undefined && { parentActionName: parent }),
      ...(group !== undefined && { group }),
      inputUri: `${runOutputBase}${name}/inputs.pb`,
      runOutputBase,
      ...spec
    },
    ...(status && { status })
  }
}

/** A task's TaskAction, as Flyte writes it. The same options always give the same object. */
export const taskAction = (options: TaskOptions = {}): TaskActionObject => {
  const { attempts = 1, cacheStatus, phase, task = {} } = options
  const { name = "example.main", specBytes = 0, type = "python", version = "v1" } = task
  const { domain, project } = idOf(options)
  const container = { image: "example.com/tasks:1.0", args: ["a0", "--inputs", "{{.input}}", "--name", name] }
  const template = (padding: number) =>
    base64(TaskTemplateSchema, {
      id: { project, domain, name, version },
      type,
      target: { case: "container", value: { ...container, env: [{ key: "PADDING", value: "x".repeat(padding) }] } }
    })
  const smallest = template(0)
  const padding = specBytes - Buffer.byteLength(smallest, "base64")
  const spec = {
    taskType: type,
    shortName: task.shortName ?? name.slice(name.lastIndexOf(".") + 1),
    taskTemplate: padding > 0 ? template(padding) : smallest
  }
  const status = phase && { attempts, ...(cacheStatus ? { cacheStatus } : {}), ...statusOf(phase, options) }
  return build(options, "task", spec, status)
}

const typed = (signal: boolean | bigint | number | string) => {
  if (typeof signal === "boolean") return [SimpleType.BOOLEAN, { case: "boolean", value: signal }] as const
  if (typeof signal === "bigint") return [SimpleType.INTEGER, { case: "integer", value: signal }] as const
  if (typeof signal === "number") return [SimpleType.FLOAT, { case: "floatValue", value: signal }] as const
  return [SimpleType.STRING, { case: "stringValue", value: signal }] as const
}

/** A condition's TaskAction, as Flyte writes it. By default it is `approval`, a PAUSED child of the root. */
export const conditionAction = (given: ConditionOptions = {}): TaskActionObject => {
  const options = { ...given, name: given.name ?? "approval", parent: given.parent ?? rootName }
  const { name, prompt = "Continue?", signal, signalledBy } = options
  const phase = options.phase ?? (signal === undefined ? "PAUSED" : "SUCCEEDED")
  const [simple, value] = typed(signal ?? true)
  const conditionSpec = base64(ConditionActionSchema, {
    name,
    prompt,
    type: { type: { case: "simple", value: simple } }
  })
  const literal = { value: { case: "scalar", value: { value: { case: "primitive", value: { value } } } } } as const
  const status = {
    ...statusOf(phase, options, phase === "SUCCEEDED" ? "Signaled" : undefined),
    ...(signal !== undefined && { signalValue: base64(LiteralSchema, literal) }),
    ...(signalledBy !== undefined && { signalledBy })
  }
  return build(options, "condition", { actionType: "condition", conditionSpec }, status)
}
