import { Schema } from "effect"
import { ActionId, actionPath } from "./ActionId.js"

/** The gRPC status codes that the recorder gives. */
export const StatusCode = {
  InvalidArgument: 3,
  DeadlineExceeded: 4,
  NotFound: 5,
  PermissionDenied: 7,
  ResourceExhausted: 8,
  FailedPrecondition: 9,
  Internal: 13,
  Unavailable: 14,
  Unauthenticated: 16
} as const

/** What the HTTP status of a refusal means, whether it is ours or a proxy's. Any other says nothing about the call. */
export const refusalCodes: Readonly<Record<number, number>> = {
  401: StatusCode.Unauthenticated,
  403: StatusCode.PermissionDenied,
  413: StatusCode.ResourceExhausted
}

/** The database answered, and the action has no row. The only error that leads to a re-record. */
export class ActionNotFound extends Schema.TaggedError<ActionNotFound>()("ActionNotFound", { id: ActionId }) {
  override get message(): string {
    return `action ${actionPath(this.id)} has no row`
  }
}

/** The database could not say whether a row exists, or what it holds. */
export class VerificationFailed extends Schema.TaggedError<VerificationFailed>()("VerificationFailed", {
  message: Schema.String
}) {}

/** A request to record an action or events got a non-zero status. Nothing may be counted as stored. */
export class RecordRejected extends Schema.TaggedError<RecordRejected>()("RecordRejected", {
  code: Schema.Int,
  message: Schema.String
}) {}

/** No answer came: the connection failed or the deadline passed. A write may or may not have been committed. */
export class Unavailable extends Schema.TaggedError<Unavailable>()("Unavailable", { message: Schema.String }) {}

/** An update or a read was turned away, because it is invalid, past a limit or not allowed. `code` says which. */
export class RequestRefused extends Schema.TaggedError<RequestRefused>()("RequestRefused", {
  code: Schema.Int,
  message: Schema.String
}) {}

/** Refuses a request that is malformed. The message names the field. */
export const invalidArgument = (message: string): RequestRefused =>
  new RequestRefused({ code: StatusCode.InvalidArgument, message })

/** Refuses a request that is past a limit. The message names the limit. */
export const limitExceeded = (message: string): RequestRefused =>
  new RequestRefused({ code: StatusCode.ResourceExhausted, message })

/** How recording an action or events can fail. */
export const RecordError = Schema.Union(RecordRejected, Unavailable)
export type RecordError = typeof RecordError.Type

/** How a read of many actions can fail. */
export const QueryError = Schema.Union(VerificationFailed, RequestRefused, Unavailable)
export type QueryError = typeof QueryError.Type

/** How an update or a read of one action can fail. */
export const ActionError = Schema.Union(ActionNotFound, ...QueryError.members)
export type ActionError = typeof ActionError.Type

/** The status code that stands for an error on the wire. */
export const statusCodeOf = (error: RecordError | ActionError): number => {
  switch (error._tag) {
    case "ActionNotFound":
      return StatusCode.NotFound
    case "VerificationFailed":
      return StatusCode.Internal
    case "Unavailable":
      return StatusCode.Unavailable
    case "RecordRejected":
    case "RequestRefused":
      return error.code
  }
}
