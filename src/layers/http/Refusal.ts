import type { Writable } from "node:stream"
import { Code } from "@connectrpc/connect"
import { encodeEnvelope } from "@connectrpc/connect/protocol"
import { codeToHttpStatus, codeToString, endStreamFlag } from "@connectrpc/connect/protocol-connect"
import { trailerFlag, trailerSerialize } from "@connectrpc/connect/protocol-grpc-web"
import type { RequestRefused } from "../../domain/Errors.js"
import type { NodeRequest, NodeResponse } from "./Route.js"

/** The content type of @effect/rpc's lines. */
export const ndjson = "application/ndjson"

/** Ends a response, after a head unless it has one already. */
export const respond = (response: NodeResponse, status: number, contentType: string, body: string | Uint8Array) => {
  if (!response.headersSent) {
    response.statusCode = status
    response.setHeader("content-type", contentType)
  }
  const writable: Writable = response
  writable.end(body)
}

const grpcStatus = (refusal: RequestRefused | undefined): Record<string, string> =>
  refusal
    ? { "grpc-status": String(refusal.code), "grpc-message": encodeURIComponent(refusal.message.toWellFormed()) }
    : { "grpc-status": "0" }

/** Ends a call, with an error or without, in the protocol that its content type names. A stream may already be under way. */
export const endCall = (request: NodeRequest, response: NodeResponse, refusal?: RequestRefused): void => {
  if (response.writableEnded) return
  const code: Code = refusal?.code ?? Code.Unknown
  const type = request.headers["content-type"]?.toLowerCase() ?? ""
  const error = refusal && { code: codeToString(code), message: refusal.message }
  if (code === Code.Unauthenticated && !response.headersSent) response.setHeader("www-authenticate", "Bearer")

  if (type.startsWith("application/grpc-web")) {
    respond(response, 200, type, encodeEnvelope(trailerFlag, trailerSerialize(new Headers(grpcStatus(refusal)))))
  } else if (type.startsWith("application/grpc")) {
    // Only chunks have trailers, and Node would send an empty body whole.
    if (request.httpVersionMajor < 2 && !response.headersSent) response.setHeader("transfer-encoding", "chunked")
    response.addTrailers(grpcStatus(refusal))
    respond(response, 200, type, "")
  } else if (type.startsWith("application/connect+")) {
    respond(response, 200, type, encodeEnvelope(endStreamFlag, Buffer.from(JSON.stringify({ error }))))
  } else if (refusal !== undefined && type.startsWith(ndjson)) {
    // With no call's id to answer, a defect is the one message that ends a stock client's wait.
    const defect = { name: refusal._tag, code, message: refusal.message }
    respond(response, codeToHttpStatus(code), ndjson, `${JSON.stringify({ _tag: "Defect", defect })}\n`)
  } else if (refusal === undefined || response.headersSent) {
    response.end()
  } else {
    respond(response, codeToHttpStatus(code), "application/json", JSON.stringify(error))
  }
}
