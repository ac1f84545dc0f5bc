import { create } from "@bufbuild/protobuf"
import { Schema } from "effect"
import { type ErrorInfo, ErrorInfoSchema } from "./idl/flyteidl2/workflow/run_definition_pb.js"
import { cutMessage } from "./Text.js"

/** Whose fault a failure was, at the index that is its number on the wire. */
export const failureKinds = ["UNSPECIFIED", "USER", "SYSTEM"] as const

/** Why an attempt failed. */
export const Failure = Schema.Struct({
  message: Schema.String,
  kind: Schema.Literal(...failureKinds),
  /** Such as `OOMKilled`. Flyte's SDK picks the exception that it raises by this. */
  code: Schema.optional(Schema.String)
})
export type Failure = typeof Failure.Type

/** The failure that one of Flyte's errors describes. One of a kind that we do not know is still worth keeping. */
export const failureFrom = ({ code, kind, message }: ErrorInfo): Failure => ({
  message,
  kind: failureKinds[kind] ?? "UNSPECIFIED",
  ...(code === "" ? {} : { code })
})

/** Flyte's error for a failure, with its texts within the limit. */
export const errorInfoOf = ({ code = "", kind, message }: Failure): ErrorInfo =>
  create(ErrorInfoSchema, { message: cutMessage(message), kind: failureKinds.indexOf(kind), code: cutMessage(code) })
