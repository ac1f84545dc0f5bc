import type { RequestEncoded } from "@effect/rpc/RpcMessage"
import { Either, Schema } from "effect"
import { invalidArgument, limitExceeded, type RequestRefused } from "../../domain/Errors.js"
import { isDenseJson, tooDense } from "../../domain/Density.js"
import { readBody } from "../http/Body.js"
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
  const giveUp = (refusal: RequestRefused, chunks: ReadonlyArray<Buffer>) =>
    onRead({ calls: [], unreadable: [unreadable(Buffer.concat(chunks, callStartBytes).toString(), refusal)] })
  const onBody = (body: Buffer) =>
    isDenseJson(body)
      ? giveUp(limitExceeded(tooDense), [body])
      : onRead(parse(body.toString(), request.headers.traceparent?.toString()))
  readBody(request, onBody, giveUp)
}
