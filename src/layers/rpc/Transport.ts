import { HttpBody, HttpClient, type HttpClientResponse } from "@effect/platform"
import { NodeHttpClient } from "@effect/platform-node"
import type { FromServerEncoded } from "@effect/rpc/RpcMessage"
import { Duration, Effect, Predicate, Redacted, Schema, type Scope, Stream } from "effect"
import { refusalCodes, StatusCode } from "../../domain/Errors.js"
import { ndjson } from "../http/Refusal.js"
import { heartbeatMs, type Problem, rpcPath } from "./Wire.js"

/** How to reach a recorder. */
export interface Options {
  /** The server's address, without `/rpc`. */
  readonly url: string
  /** The bearer token, asked for at each request so that it can rotate. */
  readonly token?: Effect.Effect<Redacted.Redacted | undefined> | undefined
  /** The PEM certificates to trust, in place of the system's. */
  readonly ca?: string | Buffer | undefined
  /** For a unary call, and for the start of a `watch`. Defaults to 7 seconds. */
  readonly deadline?: Duration.DurationInput | undefined
}

/** Posts lines, and gives the lines of the answer as they come. */
export type Post = (body: string) => Stream.Stream<FromServerEncoded, Problem>

/** The deadline of a client that sets none. */
export const defaultDeadline = Duration.seconds(7)

/** An answer that misses this many heartbeats is dead. */
const silenceMs = 3 * heartbeatMs

/** Under the minute after which common proxies close an idle connection. */
const idleConnectionMs = 50_000

/** No answer came. */
export const unavailable = (message: string): Problem => ({ code: StatusCode.Unavailable, message })

/** The client checks the rest of a message against its call's schema. */
const isAnswer = (message: unknown): message is FromServerEncoded =>
  Predicate.isTagged(message, "Pong") ||
  ((Predicate.isTagged(message, "Exit") || Predicate.isTagged(message, "Chunk")) &&
    Predicate.hasProperty(message, "requestId"))

const isRefusal = Schema.is(Schema.Struct({ defect: Schema.Struct({ code: Schema.Int, message: Schema.String }) }))

const parseLine = (text: string): Effect.Effect<FromServerEncoded, Problem> =>
  Effect.try({ try: (): unknown => JSON.parse(text), catch: () => unavailable("the answer was cut off") }).pipe(
    Effect.filterOrFail(isAnswer, (other) => (isRefusal(other) ? other.defect : unavailable("the answer is not RPC")))
  )

const broken = (error: { readonly cause?: unknown }): Problem =>
  unavailable(`the connection to the run service failed (${String(error.cause)})`)

const answers = (response: HttpClientResponse.HttpClientResponse): Stream.Stream<FromServerEncoded, Problem> => {
  const bytes = Stream.timeoutFail(
    Stream.mapError(response.stream, broken),
    () => unavailable(`the run service was silent for ${silenceMs} ms`),
    silenceMs
  )
  if (response.headers["content-type"]?.startsWith(ndjson) === true) {
    return bytes.pipe(Stream.decodeText(), Stream.splitLines, Stream.mapEffect(parseLine))
  }
  const code = refusalCodes[response.status] ?? StatusCode.Unavailable
  return Stream.fail({ code, message: `the run service answered HTTP ${response.status} at ${rpcPath}` })
}

/** A pool of at most this many keep-alive connections. */
export const make = (options: Options, connections: number): Effect.Effect<Post, never, Scope.Scope> =>
  Effect.gen(function* () {
    const { ca, token = Effect.succeed(undefined), deadline = defaultDeadline } = options
    const agent = yield* NodeHttpClient.makeAgent({
      ca,
      keepAlive: true,
      maxSockets: connections,
      timeout: idleConnectionMs
    })
    const client = (yield* Effect.provideService(NodeHttpClient.make, NodeHttpClient.HttpAgent, agent)).pipe(
      HttpClient.withTracerDisabledWhen(() => true),
      HttpClient.withScope
    )
    const url = options.url.replace(/\/*$/, rpcPath)
    return (body) =>
      token.pipe(
        Effect.flatMap((secret) =>
          client.post(url, {
            body: HttpBody.text(body, ndjson),
            headers: secret === undefined ? {} : { authorization: `Bearer ${Redacted.value(secret)}` }
          })
        ),
        Effect.mapError(broken),
        Effect.timeoutFail({ duration: deadline, onTimeout: () => missed(deadline) }),
        Effect.map(answers),
        Stream.unwrapScoped
      )
  })

/** The deadline passed. */
export const missed = (deadline: Duration.DurationInput): Problem =>
  unavailable(`the run service did not answer within ${Duration.format(deadline)}`)

/** Something threw, so it is not known how the call went. */
export const failedUnexpectedly = (defect: unknown): Problem =>
  unavailable(`the call could not be completed (${String(defect)})`)
