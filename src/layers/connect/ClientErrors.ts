import { Code, ConnectError } from "@connectrpc/connect"
import { Effect } from "effect"
import type { ActionId } from "../../domain/ActionId.js"
import {
  type ActionError,
  ActionNotFound,
  type QueryError,
  type RecordError,
  RecordRejected,
  RequestRefused,
  Unavailable,
  VerificationFailed
} from "../../domain/Errors.js"
import type { Status } from "../../domain/idl/google/rpc/status_pb.js"

/** Fails for a reply whose status is not OK. Flyte always sends one, so a reply without it acknowledges nothing. */
export const acknowledged = ({
  status
}: {
  readonly status?: Status | undefined
}): Effect.Effect<void, ConnectError> => {
  if (status === undefined) return Effect.fail(new ConnectError("the reply has no status", Code.Unknown))
  return status.code === 0 ? Effect.void : Effect.fail(new ConnectError(status.message, status.code))
}

const isTransient = (code: Code): boolean => code === Code.Unavailable || code === Code.DeadlineExceeded

/** Flyte answers `not_found` to any failed read of a row. Only the message tells that its database failed. */
const failedRead = /(^|: )failed to get (action|run): /

/** What a failed record of an action or of events means. */
export const recordError = ({ code, rawMessage: message }: ConnectError): RecordError =>
  isTransient(code) ? new Unavailable({ message }) : new RecordRejected({ code, message })

/** What a failed read of many actions means. */
export const queryError = ({ code, rawMessage: message }: ConnectError): QueryError => {
  if (isTransient(code)) return new Unavailable({ message })
  if (code === Code.Internal || failedRead.test(message)) return new VerificationFailed({ message })
  return new RequestRefused({ code, message })
}

/** What a failed update or read of one action means. A bare HTTP 404 arrives as `Unimplemented`, not `NotFound`. */
export const actionError =
  (id: ActionId) =>
  (error: ConnectError): ActionError =>
    error.code === Code.NotFound && !failedRead.test(error.rawMessage) ? new ActionNotFound({ id }) : queryError(error)
