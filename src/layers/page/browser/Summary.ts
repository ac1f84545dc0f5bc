import { timestampMs } from "@bufbuild/protobuf/wkt"
import { ActionPhase } from "../../../domain/idl/flyteidl2/common/phase_pb.js"
import type { Action, ActionStatus } from "../../../domain/idl/flyteidl2/workflow/run_definition_pb.js"
import { duration } from "./Format.js"

/** When something ran. */
export interface Span {
  readonly start: number | undefined
  readonly end: number | undefined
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

/** The times of an action or an attempt. */
export const spanOf = ({ startTime, endTime }: Partial<Pick<ActionStatus, "startTime" | "endTime">> = {}): Span => ({
  start: startTime && timestampMs(startTime),
  end: endTime && timestampMs(endTime)
})

/** How long it took, or has taken so far. */
export const elapsed = ({ start, end }: Span, now: number): string =>
  start === undefined ? "" : duration(end === undefined ? Math.floor((now - start) / 1000) * 1000 : end - start)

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
