import type { TaskLog } from "../../../domain/idl/flyteidl2/core/execution_pb.js"
import {
  type ActionAttempt,
  type ErrorInfo,
  ErrorInfo_Kind
} from "../../../domain/idl/flyteidl2/workflow/run_definition_pb.js"
import { clock, counted } from "./Format.js"
import { Badge, lookOf } from "./Phases.js"
import { elapsed, spanOf } from "./Summary.js"

const errorTitles = new Map([
  [ErrorInfo_Kind.USER, "User error"],
  [ErrorInfo_Kind.SYSTEM, "System error"]
])

/** An error's kind and message. */
export const Failure = ({ error }: { error: ErrorInfo }) => (
  <pre class="message bad" tabIndex={0}>
    <b>{errorTitles.get(error.kind) ?? "Error"}</b>
    {error.message}
  </pre>
)

/** Whoever writes a task chooses these addresses, so only those of the web become links. */
const LogLink = ({ log: { name, uri } }: { log: TaskLog }) =>
  /^https?:\/\//i.test(uri) ? (
    <a href={uri} target="_blank" rel="noopener noreferrer" title={uri}>
      {name || uri} ↗
    </a>
  ) : (
    <span class="muted">
      {name} {uri}
    </span>
  )

/** One attempt: its phases, error, logs and Kubernetes events. `shownError` is on view already, and is not repeated. */
export const Attempt = ({ attempt, shownError }: { attempt: ActionAttempt; shownError: ErrorInfo | undefined }) => {
  const now = clock.use()
  const { clusterEvents, errorInfo, logInfo } = attempt
  const steps = attempt.phaseTransitions.filter(({ phase }) => phase !== attempt.phase)
  return (
    <li>
      <div class="line">
        <b>Attempt {attempt.attempt}</b>
        <Badge look={lookOf(attempt.phase)} />
        <span class="number">{elapsed(spanOf(attempt), now)}</span>
      </div>
      {steps.length > 0 && (
        <p class="muted">
          {steps.map((step) => `${lookOf(step.phase).label} ${elapsed(spanOf(step), now)}`).join(" → ")}
        </p>
      )}
      {errorInfo && errorInfo.message !== shownError?.message && <Failure error={errorInfo} />}
      {logInfo.map((log) => (
        <LogLink log={log} />
      ))}
      {clusterEvents.length > 0 && (
        <details>
          <summary>{counted(clusterEvents.length, "Kubernetes event")}</summary>
          <pre class="message idle">{clusterEvents.map(({ message }) => message).join("\n")}</pre>
        </details>
      )}
    </li>
  )
}
