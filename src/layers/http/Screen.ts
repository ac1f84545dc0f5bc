import { gunzipSync } from "node:zlib"
import type { DescMessage } from "@bufbuild/protobuf"
import { Code, ConnectError } from "@connectrpc/connect"
import { compressedFlag, encodeEnvelope, readAllBytes, transformSplitEnvelope } from "@connectrpc/connect/protocol"
import { Predicate } from "effect"
import { invalidArgument, type RequestRefused } from "../../domain/Errors.js"
import { Limits } from "../../domain/Limits.js"
import { harmlessBytes, isDenseBinary, isDenseJson, tooDense } from "../../domain/Density.js"
import type { NodeRequest } from "./Route.js"

const hasEnvelopes = /^application\/(grpc|connect\+)/i
const compressedQuery = invalidArgument("a compressed message must be sent with POST")

/** Synchronous, so that however many requests arrive together, one at a time is inflated. */
const inflate = (bytes: Uint8Array): Uint8Array => {
  try {
    return bytes.length === 0 ? bytes : gunzipSync(bytes, { maxOutputLength: Limits.requestBytes })
  } catch (cause) {
    if (!Predicate.hasProperty(cause, "code") || cause.code !== "ERR_BUFFER_TOO_LARGE") throw cause
    throw new ConnectError(`the message inflates to more than ${Limits.requestBytes} bytes`, Code.ResourceExhausted)
  }
}

/**
 * Has each message of a Connect or gRPC request inflated and counted on its way to the handler, since Connect offers no
 * step between reading a message and decoding it. Gives a refusal for a request that would get around this.
 */
export const screen = (request: NodeRequest, input: DescMessage): RequestRefused | undefined => {
  const { headers, method, url = "" } = request
  if (method === "GET") {
    return new URLSearchParams(url.slice(url.indexOf("?"))).get("compression") === "gzip" ? compressedQuery : undefined
  }
  const { "content-length": length, "content-type": type = "" } = headers
  const isEnveloped = hasEnvelopes.test(type)
  const isGzip = isEnveloped
    ? headers["grpc-encoding"] === "gzip" || headers["connect-content-encoding"] === "gzip"
    : headers["content-encoding"] === "gzip"
  if (!isGzip && Number(length) <= harmlessBytes) return undefined

  const checked = (bytes: Uint8Array, isCompressed: boolean): Uint8Array => {
    try {
      const message = isCompressed ? inflate(bytes) : bytes
      if (!(/json/i.test(type) ? isDenseJson(message) : isDenseBinary(input, message))) return message
    } catch (cause) {
      throw ConnectError.from(cause, Code.InvalidArgument)
    }
    throw new ConnectError(tooDense, Code.ResourceExhausted)
  }

  const body: AsyncIterable<Uint8Array> = { [Symbol.asyncIterator]: request[Symbol.asyncIterator].bind(request) }
  if (isGzip && !isEnveloped) {
    delete headers["content-encoding"]
    delete headers["content-length"]
  }
  request[Symbol.asyncIterator] = async function* () {
    if (!isEnveloped) return void (yield checked(await readAllBytes(body, Limits.requestBytes, length), isGzip))
    for await (const { data, flags } of transformSplitEnvelope(Limits.requestBytes)(body)) {
      const isCompressed = isGzip && (flags & compressedFlag) !== 0
      yield encodeEnvelope(isCompressed ? flags ^ compressedFlag : flags, checked(data, isCompressed))
    }
  }
  return undefined
}
