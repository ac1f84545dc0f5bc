/**
 * Every difference that is meant, under its title in docs/compatibility.md. A pattern is matched against lines of the
 * form `path: Flyte's -> ours`, and must match at least one.
 */
import type { Expected } from "./Compare.js"

/** After the same write requests. */
export const writes: Expected = {
  "Added reply fields": [
    /^RecordAction(Stream)? \S+\.statusApplied: absent -> true$/,
    /^UpdateActionStatus(Stream)? \S+\.rowVerified: absent -> true$/
  ],
  "Update of a missing row": [/^UpdateActionStatus missing#0\.status\.(code: absent -> 5$|message: absent)/],
  "Invalid requests": [
    /^RecordAction noSpec#0\.status\.message:/,
    /^RecordAction noId#0\.status\.(code: absent -> 3$|message: absent)/,
    /^actions\.\/: \{.* -> absent$/,
    /^UpdateActionStatus noId#1\.(error: "connection closed" -> absent|status: absent -> \{"code":3,)/
  ],
  Subject: [/^actions\.run\d\/a0\.created_by(_subject)?: absent -> .*"u1"/],
  Retry: [/^actions\.run1\/retry\.phase: 4 -> 1$/, /^actions\.run1\/retry\.attempts: 1 -> 2$/],
  "Attempt 0": [/^actions\.run1\/promoted\.attempts: 0 -> 2$/, /^actions\.run1\/promoted\.cache_status: 0 -> 1$/],
  "Ended actions": [/^actions\.run1\/reopened\.phase: 4 -> 6$/, /^actions\.run1\/overwritten\.phase: 6 -> 5$/],
  "Abort reason": [/^actions\.run1\/aborted\.abort_reason: absent -> "not needed"$/],
  "Failed trace": [/^actions\.run1\/failedtrace\.phase: 5 -> 6$/]
}

/** After both watchers have seen the same TaskActions. */
export const taskActions: Expected = {
  "Start and end": [
    /^actions\.run1\/new\.created_at: now -> "/,
    /^actions\.run1\/(success|failure|reopened|signalled|timeout)\.ended_at: now -> "2100-01-01T00:00:00/,
    /^actions\.run1\/(success|failure|reopened|signalled|timeout)\.duration_ms: "until now" -> \d+$/
  ],
  Retry: [/^actions\.run1\/retry\.phase: 4 -> 1$/, /^actions\.run1\/retry\.attempts: 1 -> 2$/],
  "Attempt 0": [
    /^actions\.run1\/a0\.attempts: 0 -> 2$/,
    /^actions\.run1\/a0\.cache_status: 0 -> 1$/,
    /^actions\.run1\/(paused|signalled|timeout|reopened)\.attempts: 0 -> 1$/
  ],
  "Ended actions": [/^actions\.run1\/reopened\.phase: 4 -> 6$/],
  "Run labels": [/^actions\.run1\/a0\.run_spec: absent -> \{"labels":\{"values":\{"team":"ml"\}\}\}$/],
  "Error without an event": [/^action_events\.run1\/(failure|reopened|timeout)\/1\/[68]\/2147483647: absent -> /]
}

/** In replies about the same rows. */
export const reads: Expected = {
  "Attempt 0": [/^(List|Watch)Actions all\.\S*run1\/promoted\.\S*status\.attempts: absent -> 1$/],
  "Attempts without events": [
    /^GetRunDetails run1\.details\.action\.attempts: absent -> \[/,
    /^GetActionDetails (aborted|trace|paused|signalled)\.details\.attempts: absent -> \[/,
    /^WatchActionDetails signalled\.messages\.0\.details\.attempts: absent -> \[/
  ],
  "Retried attempt": [
    /^GetActionDetails retry\.details\.attempts\.0\.phase: "ACTION_PHASE_RUNNING" -> "ACTION_PHASE_FAILED"$/,
    /^GetActionDetails retry\.details\.attempts\.0\.(endTime|phaseTransitions\.(0\.endTime|1)): absent -> /
  ],
  "Error of a timeout": [/^GetActionDetails timeout\.details\.errorInfo: absent -> .*out of memory/],
  "Invalid requests": [
    /^GetActionDetails noId\.error: "connection closed" -> "invalid_argument"$/,
    /^ListRuns (triggerType|illTyped)\.error: "internal" -> "invalid_argument"$/
  ],
  "Data URIs": [/^GetActionDataURIs signalled\.(error: "not_found" -> absent|inputsUri: absent)/],
  "Log context": [
    /^GetActionLogContext swept\.(error: "not_found" -> absent|logContext: absent|cluster: absent)/,
    /^GetActionLogContext (success|running|swept)\.(start|end)Time: absent -> /
  ],
  "Page tokens": [
    /^ListRuns page\.token: "2" -> "/,
    /^ListRuns offset\.(error: absent -> "invalid_argument"$|\S+ .* -> absent$)/
  ],
  Ties: [/^ListRuns tiesDescending\.order: "run3\/a0 run1\/a0 run2\/a0" -> "run3\/a0 run2\/a0 run1\/a0"$/],
  Filters: [
    /^ListRuns inOne\.error: "internal" -> absent$/,
    /^ListRuns (notIn|sdkField|label)\.error: "invalid_argument" -> absent$/,
    /^ListRuns (inOne\.(order|run2\/a0)|notIn\.(order|run1\/a0)|sdkField\.(order|run\d\/a0)): absent -> /,
    /^ListRuns wildcard\.\S+ .* -> absent$/
  ],
  "Metadata in lists": [
    /^ListActions \S+\.metadata\.(task|trace|condition|actionType|environmentName|funtionName|executedBy): absent -> /,
    /^WatchActions \S+\.metadata\.(actionType|executedBy): absent -> /
  ],
  WatchRunDetails: [
    /^WatchRunDetails run\d\.messages\.0\.details\.action: absent -> /,
    /^WatchRunDetails run2\.end: "open" -> "ended"$/,
    /^WatchRunDetails missing\.end: "not_found" -> "open"$/
  ],
  WatchActionDetails: [/^WatchActionDetails signalled\.end: "open" -> "ended"$/],
  WatchRuns: [/^WatchRuns task\.messages\.0\.(order: .* -> "run3\/a0"|run[12]\/a0: .* -> absent)$/],
  WatchGroups: [
    /^WatchGroups \S+\.(environmentName|shortName|averageDuration|latestFinishedTime): absent -> /,
    /^WatchGroups filtered\.messages\.0\.example\.main: .* -> absent$/
  ]
}
