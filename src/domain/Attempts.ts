import { create } from "@bufbuild/protobuf"
import { Array, Order } from "effect"
import type { Action } from "./Action.js"
import { type Failure, failureFrom } from "./Failure.js"
import { OutputReferencesSchema } from "./idl/flyteidl2/task/common_pb.js"
import type { ActionAttempt, ActionEvent } from "./idl/flyteidl2/workflow/run_definition_pb.js"
import { isFailure, isTerminal, type Phase, phaseNumber, phaseOf } from "./Phase.js"
import { reportedEventVersion } from "./RowEncoding.js"
import { millisOf, timestampOf } from "./Time.js"

/** How many attempts without events are shown. A row may claim two billion. */
const maxInferredAttempts = 100

type Row = Pick<Action, "phase" | "attempts" | "cacheStatus" | "startedAt" | "endedAt">

/** What an attempt takes from its last event. */
type Last = Pick<ActionEvent, "phase" | "updatedTime" | "cacheStatus" | "errorInfo" | "outputs"> &
  Partial<Pick<ActionEvent, "cluster">>

const ends = (event: Last) => isTerminal(phaseOf(event.phase))
const fails = (event: Last) => isFailure(phaseOf(event.phase))
const isReported = (event: ActionEvent) => event.version === reportedEventVersion
const timeOf = (event: ActionEvent) => millisOf(event.reportedTime) ?? millisOf(event.updatedTime) ?? 0
const inOrder = (a: ActionEvent, b: ActionEvent) =>
  timeOf(a) - timeOf(b) || Number(ends(a)) - Number(ends(b)) || a.phase - b.phase || a.version - b.version

const inferred = (phase: Phase, time: number | undefined, cacheStatus = 0): Last => ({
  phase: phaseNumber(phase),
  updatedTime: timestampOf(time),
  cacheStatus
})

/** The event that ended an attempt. The executor's outranks a report's, and the row's phase a late ABORTED. */
const endOf = (events: ReadonlyArray<ActionEvent>, final: Last | undefined): Last | undefined => {
  const [sent, reported] = Array.partition(events.filter(ends), isReported)
  const candidates = [...sent, ...reported]
  if (final === undefined) return candidates[0]
  return (
    candidates.find((event) => event.phase === final.phase) ??
    candidates.find((event) => phaseOf(event.phase) !== "ABORTED") ??
    final
  )
}

const merge = (attempt: number, events: ReadonlyArray<ActionEvent>, last: Last, startedAt?: number): ActionAttempt => {
  const live = events.filter((event) => !ends(event))
  const firstTime = events.find((event) => !isReported(event) && (event === last || !ends(event)))?.updatedTime
  // With no event, only the first attempt has a known start.
  const startTime = firstTime ?? timestampOf(startedAt)
  const endsEarly = (millisOf(last.updatedTime) ?? Infinity) < (millisOf(startTime) ?? 0)
  const endTime = !ends(last) ? undefined : endsEarly ? startTime : last.updatedTime
  const steps = Array.dedupeWith(live, (a, b) => a.phase === b.phase).map((event) => ({
    phase: event.phase,
    startTime: event.updatedTime
  }))
  if (ends(last) || steps.length === 0) steps.push({ phase: last.phase, startTime: endTime ?? startTime })
  const logContext = events.findLast((event) => event.logContext)?.logContext
  const reportUri = events.findLast((event) => event.outputs?.reportUri)?.outputs?.reportUri
  const logs = new Map(events.flatMap((event) => event.logInfo).map((log) => [log.name, log]))
  return {
    $typeName: "flyteidl2.workflow.ActionAttempt",
    attempt,
    phase: last.phase,
    startTime,
    endTime,
    errorInfo:
      last.errorInfo ?? (fails(last) ? events.find((event) => fails(event) && event.errorInfo)?.errorInfo : undefined),
    outputs: reportUri ? { ...(last.outputs ?? create(OutputReferencesSchema)), reportUri } : last.outputs,
    cacheStatus: last.cacheStatus,
    cluster: last.cluster || events.findLast((event) => event.cluster)?.cluster || "",
    logContext,
    logsAvailable: logContext !== undefined,
    logInfo: Array.sortWith(logs.values(), (log) => log.name, Order.string),
    clusterEvents: events.flatMap((event) => event.clusterEvents),
    phaseTransitions: steps.map((step, index) => ({
      $typeName: "flyteidl2.workflow.PhaseTransition",
      phase: step.phase,
      startTime: step.startTime,
      endTime: steps[index + 1]?.startTime ?? endTime
    }))
  }
}

/** An action's attempts, oldest first. The row stands in for events that were never sent. */
export const attemptsOf = (row: Row, events: ReadonlyArray<ActionEvent>): ReadonlyArray<ActionAttempt> => {
  const byAttempt = new Map<number, Array<ActionEvent>>()
  for (const event of events.toSorted(inOrder)) {
    const attempt = Math.max(event.attempt, 1)
    const earlier = byAttempt.get(attempt)
    if (earlier) earlier.push(event)
    else byAttempt.set(attempt, [event])
  }
  const newest = Math.max(row.attempts, 1, ...byAttempt.keys())
  // Flyte's rows can lag in their count, or lose it. Only after a failure can another attempt follow the row's.
  const current = row.attempts === 0 || (isTerminal(row.phase) && !isFailure(row.phase)) ? newest : row.attempts
  const counted = Array.range(Math.max(current - maxInferredAttempts + 1, 1), current)
  return Array.sort(new Set([...counted, ...byAttempt.keys()]), Order.number).map((attempt) => {
    const own = byAttempt.get(attempt) ?? []
    const startedAt = attempt === 1 ? row.startedAt : undefined
    const fromRow = () => inferred(row.phase, row.endedAt ?? startedAt, row.cacheStatus)
    // The executor sends no end for an attempt that it retries.
    const retried = () => inferred("FAILED", millisOf(byAttempt.get(attempt + 1)?.[0]?.updatedTime))
    const final = attempt === current && isTerminal(row.phase) ? fromRow() : attempt < newest ? retried() : undefined
    return merge(attempt, own, endOf(own, final) ?? own.at(-1) ?? fromRow(), startedAt)
  })
}

/** Why a FAILED or TIMED_OUT action failed, if its last failed attempt says. */
export const failureOf = (row: Row, attempts: ReadonlyArray<ActionAttempt>): Failure | undefined => {
  const failed = isFailure(row.phase) ? attempts.findLast((attempt) => isFailure(phaseOf(attempt.phase))) : undefined
  return failed?.errorInfo && failureFrom(failed.errorInfo)
}
