import { timestampMs } from "@bufbuild/protobuf/wkt"
import { ActionPhase } from "../../../domain/idl/flyteidl2/common/phase_pb.js"
import type { Action, ActionStatus } from "../../../domain/idl/flyteidl2/workflow/run_definition_pb.js"
import { duration } from "./Format.js"

/** When something ran. */
export interface Span {
  readonly start: number | undefined
  readonly end: number | undefined
  /** Whether it is still going. A row may have ended without a time. */
  readonly isOpen: boolean
}

/** What a line shows of an action. It is far smaller than the message, of which a tree would hold 50,000. */
export interface Summary extends Span {
  readonly name: string
  readonly parent: string
  /** The name of the task, trace or condition. */
  readonly title: string
  readonly phase: ActionPhase
  readonly attempts: number
}

// The domain's `isTerminal` would bring Effect's Schema into the bundle.
const { ABORTED, FAILED, RECOVERED, SUCCEEDED, TIMED_OUT } = ActionPhase
const endings = new Set<ActionPhase | undefined>([ABORTED, FAILED, RECOVERED, SUCCEEDED, TIMED_OUT])

type Timed = Partial<Pick<ActionStatus, "phase" | "startTime" | "endTime">>

/** The times of an action, an attempt or one of its phases. */
export const spanOf = ({ phase, startTime, endTime }: Timed = {}): Span => ({
  start: startTime && timestampMs(startTime),
  end: endTime && timestampMs(endTime),
  isOpen: endTime === undefined && !endings.has(phase)
})

/** How long it took, or has taken so far. Empty if that is not known. */
export const elapsed = ({ start, end, isOpen }: Span, now: number): string => {
  if (start === undefined) return ""
  if (isOpen) return duration(Math.floor((now - start) / 1000) * 1000)
  return end === undefined ? "" : duration(end - start)
}

/** Reads an action, or its details. */
export const summaryOf = ({ id, metadata, status }: Pick<Action, "id" | "metadata" | "status">): Summary => {
  const spec = metadata?.spec
  const title = spec?.case === "task" ? spec.value.shortName || spec.value.id?.name : spec?.value?.name
  const name = id?.name ?? ""
  return {
    name,
    parent: metadata?.parent ?? "",
    title: title || metadata?.funtionName || name,
    phase: status?.phase ?? ActionPhase.UNSPECIFIED,
    attempts: status?.attempts ?? 0,
    ...spanOf(status)
  }
}
