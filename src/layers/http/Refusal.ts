import type { Writable } from "node:stream"
import { Code } from "@connectrpc/connect"
import { encodeEnvelope } from "@connectrpc/connect/protocol"
import { codeToHttpStatus, codeToString, endStreamFlag } from "@connectrpc/connect/protocol-connect"
import { trailerFlag } from "@connectrpc/connect/protocol-grpc-web"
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

/** Ends a call with an error, in the protocol that its content type names. A stream may already be under way. */
export const refuse = (request: NodeRequest, response: NodeResponse, refusal: RequestRefused): void => {
  if (response.writableEnded) return
  const { message } = refusal
  const code: Code = refusal.code
  const type = request.headers["content-type"]?.toLowerCase() ?? ""
  const error = { code: codeToString(code), message }
  if (code === Code.Unauthenticated && !response.headersSent) response.setHeader("www-authenticate", "Bearer")

  if (type.startsWith("application/grpc-web")) {
    const trailers = `grpc-status: ${code}\r\ngrpc-message: ${encodeURIComponent(message)}\r\n`
    respond(response, 200, type, encodeEnvelope(trailerFlag, Buffer.from(trailers)))
  } else if (type.startsWith("application/grpc")) {
    response.addTrailers({ "grpc-status": String(code), "grpc-message": encodeURIComponent(message) })
    respond(response, 200, type, "")
  } else if (type.startsWith("application/connect+")) {
    respond(response, 200, type, encodeEnvelope(endStreamFlag, Buffer.from(JSON.stringify({ error }))))
  } else if (type.startsWith(ndjson)) {
    // With no call's id to answer, a defect is the one message that ends a stock client's wait.
    const defect = { name: refusal._tag, code, message }
    respond(response, codeToHttpStatus(code), ndjson, `${JSON.stringify({ _tag: "Defect", defect })}\n`)
  } else if (response.headersSent) {
    response.end()
  } else {
    respond(response, codeToHttpStatus(code), "application/json", JSON.stringify(error))
  }
}
