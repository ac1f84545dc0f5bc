import { type DescMessage, fromBinary, type MessageShape } from "@bufbuild/protobuf"
import { Code, ConnectError } from "@connectrpc/connect"
import { codeFromHttpStatus, contentTypeUnaryProto, errorFromJsonBytes } from "@connectrpc/connect/protocol-connect"
import * as http from "node:http"

/** The details of an action hold its spec and every attempt's error. */
export const replyBytes = 128 * 1024 * 1024

const decode = <Reply extends DescMessage>(schema: Reply, response: http.IncomingMessage, body: Buffer) => {
  const { headers, statusCode = 0 } = response
  if (statusCode !== 200) {
    throw errorFromJsonBytes(body, undefined, new ConnectError(`HTTP ${statusCode}`, codeFromHttpStatus(statusCode)))
  }
  if (headers["content-type"] !== contentTypeUnaryProto) {
    throw new ConnectError(`the reply is not Connect's, but ${headers["content-type"]}`, Code.Unknown)
  }
  return fromBinary(schema, new Uint8Array(body))
}

/** One call, ready to send. The agent decides on TLS. */
export interface UnaryCall<Reply extends DescMessage> {
  readonly url: string
  readonly agent: http.Agent
  readonly headers: Record<string, string>
  readonly body: Uint8Array
  readonly reply: Reply
  readonly timeoutMs: number
}

/**
 * Makes one call of Connect's binary protocol, and drops its connection at the deadline. Connect's own transport
 * spends several times the CPU on a call, which would bound a remote watcher.
 */
export const send = async <Reply extends DescMessage>(call: UnaryCall<Reply>): Promise<MessageShape<Reply>> => {
  const headers = { ...call.headers, "content-type": contentTypeUnaryProto, "connect-protocol-version": "1" }
  const request = http.request(call.url, { method: "POST", agent: call.agent, headers })
  const giveUp = (message: string, code: Code) => request.destroy(new ConnectError(message, code))
  const deadline = setTimeout(giveUp, call.timeoutMs, `${call.timeoutMs} ms passed`, Code.DeadlineExceeded)
  const chunks: Array<Buffer> = []
  let bytes = 0
  try {
    const response = await new Promise<http.IncomingMessage>((resolve, reject) => {
      request.on("error", reject).end(call.body)
      request.on("response", (response) => {
        response.on("error", reject).on("end", () => resolve(response))
        response.on("data", (chunk: Buffer) => {
          chunks.push(chunk)
          bytes += chunk.length
          if (bytes > replyBytes) giveUp(`the reply is larger than ${replyBytes} bytes`, Code.ResourceExhausted)
        })
      })
    })
    return decode(call.reply, response, Buffer.concat(chunks))
  } finally {
    clearTimeout(deadline)
  }
}
