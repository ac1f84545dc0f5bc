import { limitExceeded, RequestRefused } from "../../domain/Errors.js"
import { Limits } from "../../domain/Limits.js"
import type { NodeRequest } from "./Route.js"

/** The refusal of a body, or of one message in it, that is past the size limit. */
export const tooLarge = limitExceeded(`the request is larger than ${Limits.requestBytes} bytes`)

/** Reads a whole body. Past the limit it calls `onRefused` at once, with what has come, and drops the rest as it comes. */
export const readBody = (
  request: NodeRequest,
  onBody: (body: Buffer) => void,
  onRefused: (refusal: RequestRefused, start: ReadonlyArray<Buffer>) => void,
  maxBytes: number = Limits.requestBytes
): void => {
  const chunks: Array<Buffer> = []
  const declaredBytes = Number(request.headers["content-length"] ?? 0)
  let bytes = 0
  const onEnd = () => {
    // HTTP/2 ends the body of a cancelled request too.
    if (!request.aborted && bytes >= declaredBytes) onBody(Buffer.concat(chunks.splice(0)))
  }
  const giveUp = (refusal: RequestRefused) => {
    request.off("data", onData).off("end", onEnd).off("error", onError)
    onRefused(refusal, chunks.splice(0))
  }
  const onData = (chunk: Buffer) => {
    chunks.push(chunk)
    bytes += chunk.length
    if (Math.max(bytes, declaredBytes) > maxBytes) giveUp(tooLarge)
  }
  // This is how the server's `BodyBudget` stops a body. After any other error the client has gone.
  const onError = (error: Error) => {
    if (error instanceof RequestRefused) giveUp(error)
  }
  request.on("data", onData).on("end", onEnd).on("error", onError)
}
