// Never run: CompilerRule.test.ts compiles this file. Each expected error that does not occur is itself an error.
import { Effect } from "effect"
import type {
  ActionNotFound,
  RecordRejected,
  RequestRefused,
  Unavailable,
  VerificationFailed
} from "../../src/domain/Errors.js"
import type { TaskAction } from "../../src/domain/TaskAction.js"
import {
  deliver,
  type DeliveryError,
  NeverAcknowledged,
  record,
  reRecord,
  retryPolicy,
  type RetryPolicy
} from "../../src/services/Delivery.js"
import type { RunService } from "../../src/services/RunService.js"

declare const action: TaskAction
declare const runs: RunService["Type"]
declare const notFound: ActionNotFound
declare const unverified: VerificationFailed
declare const rejected: RecordRejected
declare const unavailable: Unavailable
declare const refused: RequestRefused
const update = runs.update({ id: action.id, status: action.status })

reRecord(notFound, action, undefined)
record(new NeverAcknowledged(), action, undefined)
Effect.catchTag(update, "ActionNotFound", (error) => reRecord(error, action, undefined))

// @ts-expect-error the row may exist
reRecord(unverified, action, undefined)
// @ts-expect-error a rejection says nothing about the row
reRecord(rejected, action, undefined)
// @ts-expect-error neither does silence
reRecord(unavailable, action, undefined)
// @ts-expect-error nor a refusal
reRecord(refused, action, undefined)
// @ts-expect-error the function beneath it is no way round
record(unverified, action, undefined)
// @ts-expect-error nor is catching everything
Effect.catchAll(update, (error) => reRecord(error, action, undefined))

// @ts-expect-error ActionNotFound cannot get out of a delivery unanswered
Effect.catchTag(deliver(action, { hasRow: true }), "ActionNotFound", () => Effect.void)

export const complete: RetryPolicy<DeliveryError> = retryPolicy
// @ts-expect-error a new error needs a decision
export const incomplete: RetryPolicy<DeliveryError | { readonly _tag: "NewError" }> = retryPolicy
// @ts-expect-error and that decision cannot be to record
export const recording: RetryPolicy<DeliveryError> = { ...retryPolicy, VerificationFailed: "re-record" }
