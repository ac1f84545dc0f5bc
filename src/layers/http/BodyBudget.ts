import { limitExceeded, type RequestRefused } from "../../domain/Errors.js"
import { Limits } from "../../domain/Limits.js"
import { type NodeRequest, type NodeResponse, whenOver } from "./Route.js"

/** A body up to this size is never refused, so that ordinary calls go on while large ones are turned away. */
const smallBodyBytes = 64 * 1024

/** Counts a call's body until the call is answered. */
export interface Claim {
  /** Set if the declared length does not fit. */
  readonly refusal: RequestRefused | undefined
  /** Stops counting, for a body that is a stream and so is not held. */
  readonly release: () => void
}

/**
 * Bounds the memory that large bodies hold together, which a limit on each does not. A body of undeclared length is
 * counted as it is read, and its reader gets the refusal as an error when it no longer fits.
 */
export const make = (budgetBytes: number) => {
  const refusal = limitExceeded(`large requests of ${budgetBytes / 2 ** 20} MiB in all are under way; try again later`)
  let heldBytes = 0

  return (request: NodeRequest, response: NodeResponse): Claim => {
    let claimedBytes = 0
    let readBytes = 0

    const growTo = (bytes: number): boolean => {
      // Past the limit of one request the handler keeps nothing, and has a better refusal.
      if (bytes <= smallBodyBytes || bytes > Limits.requestBytes) return true
      if (heldBytes - claimedBytes + bytes > budgetBytes) return false
      heldBytes += bytes - claimedBytes
      claimedBytes = bytes
      return true
    }
    const release = () => {
      request.off("data", onData)
      heldBytes -= claimedBytes
      claimedBytes = 0
    }
    const onData = (chunk: Buffer) => {
      if (growTo((readBytes += chunk.length))) return
      release()
      // Destroying the request would close the connection that the refusal needs.
      request.once("error", () => {}).emit("error", refusal)
    }

    const declared = request.headers["content-length"]
    // Unlike `on`, this does not start the flow.
    if (declared === undefined) request.prependListener("data", onData)
    else if (!growTo(Number(declared))) return { refusal, release }
    whenOver(request, response, release)
    return { refusal: undefined, release }
  }
}
