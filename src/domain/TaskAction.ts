import { Data, Either, Predicate } from "effect"
import { type ActionId, rootName } from "./ActionId.js"
import { decodeEncoded } from "./EncodedMessage.js"
import { failureKinds } from "./Failure.js"
import { userIdentity } from "./Identifiers.js"
import { LiteralSchema } from "./idl/flyteidl2/core/literals_pb.js"
import { isFailure, isTerminal, type Phase, presumedPrefix } from "./Phase.js"
import type { ObjectRef, StatusReport } from "./Report.js"
import { validName } from "./Text.js"
import { isPlausibleTime } from "./Time.js"
import { isCacheStatus, isCount } from "./Validation.js"

/** The part of a TaskAction that never changes. The spec stays encoded until a record needs it. */
export interface Definition {
  readonly parent: string | undefined
  readonly group: string | undefined
  readonly inputUri: string | undefined
  readonly isCondition: boolean
  readonly taskType: string | undefined
  readonly shortName: string | undefined
  /** Base64 of a `TaskTemplate` or a `ConditionAction`. */
  readonly encodedSpec: string | undefined
}

/** One snapshot of a Kubernetes TaskAction, reduced to what the recorder uses. */
export interface TaskAction extends ObjectRef {
  readonly id: ActionId
  readonly labels: Readonly<Record<string, unknown>>
  readonly definition: Definition
  readonly status: StatusReport & { readonly attempts: number }
  readonly deletedAt: number | undefined
  /** The fields that could not be read and were left out. */
  readonly problems: ReadonlyArray<string>
}

/** An object that does not say which action it is, so that there is no row to write. */
export class UnreadableTaskAction extends Data.TaggedError("UnreadableTaskAction")<{ readonly message: string }> {}

/** The `metadata.name` that Flyte gives an action's TaskAction. */
export const objectNameOf = ({ name, run }: Pick<ActionId, "run" | "name">): string =>
  `${run}-${name === run ? rootName : name}`

type Fields = Readonly<Record<string, unknown>>

/** Reads fields leniently: a bad one is noted and left out, since it must not keep the action out of the database. */
class Reader {
  readonly problems: Array<string> = []

  private check<A>(path: string, raw: unknown, value: A | undefined): A | undefined {
    if (value === undefined && raw !== undefined && raw !== null) this.problems.push(path)
    return value
  }
  fields(path: string, raw: unknown): Fields {
    return this.check(path, raw, Predicate.isRecord(raw) ? raw : undefined) ?? {}
  }
  list(path: string, raw: unknown): ReadonlyArray<unknown> {
    return this.check<ReadonlyArray<unknown>>(path, raw, Array.isArray(raw) ? raw : undefined) ?? []
  }
  text(path: string, raw: unknown): string | undefined {
    return this.check(path, raw, typeof raw === "string" ? raw : undefined) || undefined
  }
  name(path: string, raw: unknown): string | undefined {
    const text = this.text(path, raw)
    const name = text && validName(text)
    if (name !== text) this.problems.push(path)
    return name
  }
  number(path: string, raw: unknown, isValid: (value: number) => boolean): number {
    return this.check(path, raw, typeof raw === "number" && isValid(raw) ? raw : undefined) ?? 0
  }
  time(path: string, raw: unknown): number | undefined {
    const millis = typeof raw === "string" ? Date.parse(raw) : NaN
    return this.check(path, raw, isPlausibleTime(millis) ? millis : undefined)
  }
  literal(path: string, raw: unknown) {
    const text = this.text(path, raw)
    if (text === undefined) return undefined
    return this.check(path, raw, decodeEncoded(LiteralSchema, text))
  }
}

const progressPhases = new Map<unknown, Phase>([
  ["Queued", "QUEUED"],
  ["Initializing", "INITIALIZING"],
  ["Executing", "RUNNING"],
  ["Paused", "PAUSED"]
])

const phaseOfCondition = ({ reason, status, type }: Fields): Phase | undefined => {
  if (status !== "True") return undefined
  if (type === "Succeeded") return "SUCCEEDED"
  if (type === "Failed") return reason === "TimedOut" ? "TIMED_OUT" : "FAILED"
  return type === "Progressing" ? progressPhases.get(reason) : undefined
}

/** The condition that decides the phase. A terminal one wins over a Progressing that was left true. */
const decidingCondition = (read: Reader, raw: unknown): { phase: Phase; condition: Fields } => {
  let deciding: { phase: Phase; condition: Fields } = { phase: "QUEUED", condition: {} }
  for (const item of read.list("status.conditions", raw)) {
    const condition = read.fields("status.conditions[]", item)
    const phase = phaseOfCondition(condition)
    if (phase !== undefined) deciding = { phase, condition }
    if (isTerminal(deciding.phase)) break
  }
  return deciding
}

const readFailure = (read: Reader, status: Fields, condition: Fields) => {
  const state = read.fields("status.errorState", status.errorState)
  return {
    message:
      read.text("status.errorState.message", state.message) ??
      read.text("status.conditions[].message", condition.message) ??
      read.text("status.conditions[].reason", condition.reason) ??
      "The TaskAction failed and gave no reason",
    kind: failureKinds.find((kind) => kind === state.kind) ?? "UNSPECIFIED",
    code: read.text("status.errorState.code", state.code)
  }
}

const readStatus = (read: Reader, metadata: Fields, status: Fields): TaskAction["status"] => {
  const { condition, phase } = decidingCondition(read, status.conditions)
  const output = phase === "SUCCEEDED" ? read.literal("status.signalValue", status.signalValue) : undefined
  const signalledBy = output && read.text("status.signalledBy", status.signalledBy)
  return {
    phase,
    // The executor leaves the count out until it starts the first attempt.
    attempts: read.number("status.attempts", status.attempts, isCount) || 1,
    cacheStatus: read.number("status.cacheStatus", status.cacheStatus, isCacheStatus),
    startedAt: read.time("metadata.creationTimestamp", metadata.creationTimestamp),
    endedAt: isTerminal(phase)
      ? read.time("status.conditions[].lastTransitionTime", condition.lastTransitionTime)
      : undefined,
    error: isFailure(phase) ? readFailure(read, status, condition) : undefined,
    output,
    principal: signalledBy ? userIdentity(signalledBy) : undefined
  }
}

/** Reads a TaskAction as the API server gives it. It fails only if neither spec nor labels identify the action. */
export const decodeTaskAction = (object: unknown): Either.Either<TaskAction, UnreadableTaskAction> => {
  const read = new Reader()
  const resource = read.fields("the object", object)
  const metadata = read.fields("metadata", resource.metadata)
  const spec = read.fields("spec", resource.spec)
  const labels = read.fields("metadata.labels", metadata.labels)
  const objectName = read.name("metadata.name", metadata.name)
  const project = read.name("spec.project", spec.project) ?? read.name("labels", labels["flyte.org/project"])
  const domain = read.name("spec.domain", spec.domain) ?? read.name("labels", labels["flyte.org/domain"])
  const run = read.name("spec.runName", spec.runName) ?? read.name("labels", labels["flyte.org/run"])
  const name = read.name("spec.actionName", spec.actionName) ?? read.name("labels", labels["flyte.org/action"])
  if (
    objectName === undefined ||
    project === undefined ||
    domain === undefined ||
    run === undefined ||
    name === undefined
  ) {
    const needed = {
      "metadata.name": objectName,
      "spec.project": project,
      "spec.domain": domain,
      "spec.runName": run,
      "spec.actionName": name
    }
    const absent = Object.entries(needed).flatMap(([path, value]) => (value === undefined ? [path] : []))
    const subject = objectName === undefined ? "the object" : `TaskAction ${JSON.stringify(objectName)}`
    return Either.left(new UnreadableTaskAction({ message: `${subject} has no text in ${absent.join(", ")}` }))
  }
  const isCondition = spec.actionType === "condition"
  return Either.right({
    name: objectName,
    // A manifest that was never applied has no UID.
    uid: read.name("metadata.uid", metadata.uid) ?? objectName,
    id: { project, domain, run, name },
    labels,
    definition: {
      parent: read.name("spec.parentActionName", spec.parentActionName),
      group: read.text("spec.group", spec.group),
      inputUri: read.text("spec.inputUri", spec.inputUri),
      isCondition,
      taskType: read.text("spec.taskType", spec.taskType),
      shortName: read.text("spec.shortName", spec.shortName),
      encodedSpec: isCondition
        ? read.text("spec.conditionSpec", spec.conditionSpec)
        : read.text("spec.taskTemplate", spec.taskTemplate)
    },
    status: readStatus(read, metadata, read.fields("status", resource.status)),
    deletedAt: read.time("metadata.deletionTimestamp", metadata.deletionTimestamp),
    problems: read.problems
  })
}

const ended = (action: TaskAction, end: Partial<StatusReport>): TaskAction =>
  isTerminal(action.status.phase)
    ? action
    : { ...action, status: { ...action.status, ...end, attempts: action.status.attempts } }

/** The last snapshot of a TaskAction whose deletion was seen. One that had not finished is ABORTED. */
export const asDeleted = (action: TaskAction, now: number): TaskAction =>
  ended(action, { phase: "ABORTED", endedAt: action.deletedAt ?? now })

/** The end of an action whose TaskAction went away unseen. It may have finished first, so the end is only presumed. */
export const vanishedStatus = (now: number): StatusReport => ({
  phase: "ABORTED",
  endedAt: now,
  abortReason: `${presumedPrefix}its TaskAction vanished before a final state was recorded`
})

/** The last known snapshot of a TaskAction that went away unseen. */
export const asVanished = (action: TaskAction, now: number): TaskAction => ended(action, vanishedStatus(now))
