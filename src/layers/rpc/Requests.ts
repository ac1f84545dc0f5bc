import { ConnectError } from "@connectrpc/connect"
import type { RequestEncoded } from "@effect/rpc/RpcMessage"
import { Either, Schema } from "effect"
import { invalidArgument, limitExceeded, type RequestRefused } from "../../domain/Errors.js"
import { Limits } from "../../domain/Limits.js"
import { isDenseJson, tooDense } from "../../domain/Density.js"
import type { NodeRequest } from "../http/Route.js"
import { callsPerRequest } from "./Wire.js"

/** A line that is no call. The id and name are there if the line's start gave them away. */
export interface Unreadable {
  readonly refusal: RequestRefused
  readonly call?: { readonly id: string; readonly tag: string } | undefined
}

/** An HTTP request's calls, and its other lines. */
export interface Requests {
  readonly calls: ReadonlyArray<RequestEncoded>
  readonly unreadable: ReadonlyArray<Unreadable>
}

const decodeLine = Schema.decodeUnknownEither(
  Schema.parseJson(
    Schema.Struct({
      _tag: Schema.Literal("Request"),
      // The library reads an id as a bigint, and writes that back.
      id: Schema.String.pipe(Schema.pattern(/^(0|[1-9]\d{0,39})$/)),
      tag: Schema.String,
      payload: Schema.Unknown,
      traceId: Schema.optional(Schema.String),
      spanId: Schema.optional(Schema.String),
      sampled: Schema.optional(Schema.Boolean)
    })
  )
)

/** How @effect/rpc starts a line. Its client fails all its calls on an error that names none. */
const callStart = /^\{"_tag":"Request","id":"(\d{1,40})","tag":"(\w{1,40})"/
const callStartBytes = 128

const unreadable = (text: string, refusal: RequestRefused): Unreadable => {
  const [, id, tag] = callStart.exec(text) ?? []
  return { refusal, call: id === undefined || tag === undefined ? undefined : { id, tag } }
}

const tooLarge = limitExceeded(`the request is larger than ${Limits.requestBytes} bytes`)
const tooMany = limitExceeded(`a request carries at most ${callsPerRequest} calls`)
const empty = invalidArgument("the request has no call")
const repeated = invalidArgument("two calls in the request have the same id")
const notACall = invalidArgument('a line must be JSON of the form {"_tag":"Request","id":"1","tag":"get","payload":{}}')

const refused = (refusal: RequestRefused): Requests => ({ calls: [], unreadable: [{ refusal }] })

const parse = (body: string, traceparent: string | undefined): Requests => {
  const calls = new Map<string, RequestEncoded>()
  const rest: Array<Unreadable> = []
  for (const [text] of body.matchAll(/\S[^\n]*/g)) {
    if (calls.size + rest.length === callsPerRequest) return refused(tooMany)
    const decoded = decodeLine(text)
    if (Either.isLeft(decoded)) {
      rest.push(unreadable(text, notACall))
      continue
    }
    const { id, tag, payload, traceId, spanId, sampled } = decoded.right
    if (calls.has(id)) return refused(repeated)
    const trace = sampled === true ? `00-${traceId}-${spanId}-01` : traceparent
    calls.set(id, { _tag: "Request", id, tag, payload, headers: trace === undefined ? [] : [["traceparent", trace]] })
  }
  return calls.size + rest.length === 0 ? refused(empty) : { calls: Array.from(calls.values()), unreadable: rest }
}

/** Reads a request's lines. Past the size limit it answers at once, and drops the rest as it comes. */
export const read = (request: NodeRequest, onRead: (requests: Requests) => void): void => {
  const chunks: Array<Buffer> = []
  const declaredBytes = Number(request.headers["content-length"] ?? 0)
  let bytes = 0
  const onEnd = () => {
    // HTTP/2 ends the body of a cancelled request too.
    if (request.aborted) return
    const body = Buffer.concat(chunks)
    if (isDenseJson(body)) giveUp(limitExceeded(tooDense))
    else onRead(parse(body.toString(), request.headers.traceparent?.toString()))
  }
  const giveUp = (refusal: RequestRefused) => {
    request.off("data", onData).off("end", onEnd).off("error", onError)
    const start = Buffer.concat(chunks.splice(0), callStartBytes).toString()
    onRead({ calls: [], unreadable: [unreadable(start, refusal)] })
  }
  const onData = (chunk: Buffer) => {
    chunks.push(chunk)
    bytes += chunk.length
    if (Math.max(bytes, declaredBytes) > Limits.requestBytes) giveUp(tooLarge)
  }
  // This is how the server's `BodyBudget` stops a body. After any other error the client has gone.
  const onError = (error: Error) => {
    if (error instanceof ConnectError) giveUp(limitExceeded(error.rawMessage))
  }
  request.on("data", onData).on("end", onEnd).on("error", onError)
}
