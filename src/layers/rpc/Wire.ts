import type { ResponseExitEncoded } from "@effect/rpc/RpcMessage"
import { StatusCode } from "../../domain/Errors.js"

/** Where the group is served. */
export const rpcPath = "/rpc"

/** The calls that one HTTP request may carry, one to a line. */
export const callsPerRequest = 256

/** How often the server writes to an open `watch`, so that proxies keep it and clients can tell that it is alive. */
export const heartbeatMs = 15_000

/** Why a call was not run, or not answered. */
export interface Problem {
  readonly code: number
  readonly message: string
}

/** A call's end, with the error that its schema has for the problem. */
export const failedExit = (
  call: { readonly id: string; readonly tag: string },
  problem: Problem
): ResponseExitEncoded => {
  const { code, message } = problem
  const isRecord = call.tag === "record" || call.tag === "recordEvents"
  const error =
    code === StatusCode.Unavailable
      ? { _tag: "Unavailable", message }
      : code === StatusCode.Internal && !isRecord
        ? { _tag: "VerificationFailed", message }
        : { _tag: isRecord ? "RecordRejected" : "RequestRefused", code, message }
  return { _tag: "Exit", requestId: call.id, exit: { _tag: "Failure", cause: { _tag: "Fail", error } } }
}

/** One message as a line of ndjson. */
export const line = (message: object): string => `${JSON.stringify(message)}\n`
