/** From a request's bytes to its messages, within the limits on their size and their number of values. */
import { type DescMessage, fromBinary, fromJsonString, type MessageShape } from "@bufbuild/protobuf"
import { compressedFlag } from "@connectrpc/connect/protocol"
import { Either, Predicate } from "effect"
import { gunzipSync } from "node:zlib"
import { isDenseBinary, isDenseJson, tooDense } from "../../domain/Density.js"
import { invalidArgument, limitExceeded, type RequestRefused } from "../../domain/Errors.js"
import { Limits } from "../../domain/Limits.js"
import { readBody, tooLarge } from "../http/Body.js"
import type { NodeRequest } from "../http/Route.js"
import type { Dialect } from "./Dialect.js"
import { headBytes, Splitter } from "./Envelopes.js"

/** A message's bytes, uncompressed, or why there are none. */
export type Received = Either.Either<Buffer, RequestRefused>

const refuse = (message: string) => Either.left(invalidArgument(message))

/** The refusal of a body that ends in the middle of a message. */
export const incomplete = invalidArgument("the body ends in the middle of a message")

/** Synchronous, so that however many requests arrive together, one at a time is inflated. */
const inflate = (bytes: Buffer): Received =>
  Either.try({
    try: () => (bytes.length === 0 ? bytes : gunzipSync(bytes, { maxOutputLength: Limits.requestBytes })),
    catch: (cause) =>
      Predicate.hasProperty(cause, "code") && cause.code === "ERR_BUFFER_TOO_LARGE"
        ? limitExceeded(`the message inflates to more than ${Limits.requestBytes} bytes`)
        : invalidArgument(`the message is not gzip: ${String(cause)}`)
  })

/** The next message of a body in envelopes, once all of it is here. */
export const nextMessage = (splitter: Splitter, { sendsGzip }: Dialect): Received | undefined => {
  const envelope = splitter.take()
  if (envelope === undefined) return undefined
  if (envelope === "too large") return Either.left(tooLarge)
  if (envelope.flags === 0) return Either.right(envelope.data)
  if (envelope.flags !== compressedFlag) return refuse(`a request's envelope cannot have the flags ${envelope.flags}`)
  return sendsGzip ? inflate(envelope.data) : refuse("the message is compressed, and no header says how")
}

const onlyMessage = (body: Buffer, dialect: Dialect): Received => {
  if (!dialect.protocol.hasEnvelopes) return dialect.sendsGzip ? inflate(body) : Either.right(body)
  const splitter = new Splitter()
  splitter.add(body)
  const message = nextMessage(splitter, dialect)
  if (message === undefined) return splitter.isEmpty ? refuse("the call has no message") : Either.left(incomplete)
  return Either.isLeft(message) || splitter.isEmpty ? message : refuse("the call takes one message, and has more")
}

/** Reads the message of a call that has only one. It does not call back if the client leaves first. */
export const readMessage = (request: NodeRequest, dialect: Dialect, onMessage: (message: Received) => void): void => {
  const { protocol, query, sendsGzip } = dialect
  if (query === undefined) {
    return readBody(
      request,
      (body) => onMessage(onlyMessage(body, dialect)),
      (refusal) => onMessage(Either.left(refusal)),
      Limits.requestBytes + (protocol.hasEnvelopes ? headBytes : 0)
    )
  }
  const message = Buffer.from(query.get("message") ?? "", query.get("base64") === "1" ? "base64" : "utf8")
  onMessage(sendsGzip ? refuse("a compressed message must be sent with POST") : Either.right(message))
}

/** Does what `fromBinary` does for one type of message, or gives a `Partly` decoded one. */
export type FromBinary<Desc extends DescMessage, Partly = never> = (bytes: Buffer) => MessageShape<Desc> | Partly

const utf8 = new TextDecoder()

/** Decodes a message, after counting its values. */
export const decoder =
  <Desc extends DescMessage, Partly = never>(
    desc: Desc,
    binary: FromBinary<Desc, Partly> = (bytes) => fromBinary(desc, bytes)
  ) =>
  (bytes: Buffer, { isJson }: Dialect): Either.Either<MessageShape<Desc> | Partly, RequestRefused> => {
    try {
      if (isJson ? isDenseJson(bytes) : isDenseBinary(desc, bytes)) return Either.left(limitExceeded(tooDense))
      return Either.right(
        isJson ? fromJsonString(desc, utf8.decode(bytes), { ignoreUnknownFields: true }) : binary(bytes)
      )
    } catch (cause) {
      return refuse(`the message is not a ${desc.name}: ${String(cause)}`)
    }
  }
