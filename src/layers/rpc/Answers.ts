import type { FromServer, RequestId } from "@effect/rpc/RpcMessage"
import { Cause, Effect, Exit } from "effect"
import { StatusCode } from "../../domain/Errors.js"
import { internalError } from "../../services/Defect.js"
import { type Codec, encodeChunk, type RecorderRpc } from "./Codec.js"
import type { Reply } from "./Reply.js"
import { failedExit } from "./Wire.js"

/** One HTTP request, which the library knows as a client. */
export interface Exchange {
  readonly reply: Reply
  /** The calls that have not ended. */
  readonly running: Map<RequestId, Codec>
}

const stopped = { code: StatusCode.Unavailable, message: "the server stopped the call" }
const failed = { code: StatusCode.Internal, message: internalError }

/** A defect stays in the log. An interruption, passed on as it is, would interrupt the caller. */
const sendExit = (reply: Reply, id: string, codec: Codec, exit: Exit.Exit<unknown, unknown>): Effect.Effect<void> => {
  const call = { id, tag: codec.name }
  const conceal = (cause: Cause.Cause<unknown>) => {
    const isStopped = Cause.isInterruptedOnly(cause)
    reply.write(failedExit(call, isStopped ? stopped : failed))
    return isStopped ? Effect.void : Effect.logError(`The ${codec.name} call failed`, cause)
  }
  if (Exit.isFailure(exit) && !Cause.isFailType(exit.cause)) return conceal(exit.cause)
  try {
    reply.write({ _tag: "Exit", requestId: id, exit: codec.encodeExit(exit) })
    return Effect.void
  } catch (defect) {
    return conceal(Cause.die(defect))
  }
}

/** Writes one of the server's messages, and ends the response after its last call. */
export const send = ({ reply, running }: Exchange, message: FromServer<RecorderRpc>): Effect.Effect<void> => {
  // The handlers throw nothing, which is the one way to a message of another kind that would matter.
  if (message._tag !== "Chunk" && message._tag !== "Exit") return Effect.void
  const requestId = String(message.requestId)
  if (message._tag === "Chunk") {
    return reply.writeAndWait({ _tag: "Chunk", requestId, values: encodeChunk(message.values) })
  }
  const codec = running.get(message.requestId)
  if (codec === undefined) return Effect.void
  running.delete(message.requestId)
  const logging = sendExit(reply, requestId, codec, message.exit)
  if (running.size === 0) reply.end()
  return logging
}
