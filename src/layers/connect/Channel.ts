import {
  create,
  type DescMessage,
  type DescMethodUnary,
  type MessageInitShape,
  type MessageShape,
  toBinary
} from "@bufbuild/protobuf"
import { type CallOptions, Code, ConnectError, type Transport } from "@connectrpc/connect"
import { createMethodUrl } from "@connectrpc/connect/protocol"
import { createConnectTransport } from "@connectrpc/connect-node"
import { HttpTraceContext } from "@effect/platform"
import { Duration, Effect, Option, Redacted, type Scope, Stream, Tracer } from "effect"
import * as http from "node:http"
import * as https from "node:https"
import { makeLine } from "../../services/Turns.js"
import { replyBytes, send, type UnaryCall } from "./UnaryCall.js"

/** Where a run service is, and how to be let in. */
export interface Options {
  /** The service's base URL, `http` or `https`. */
  readonly url: string
  /** The bearer token. It is asked for on each call, so it may rotate. */
  readonly token?: Effect.Effect<Redacted.Redacted | undefined> | undefined
  /** The certificate authorities to trust instead of Node's, as PEM text. */
  readonly ca?: string | undefined
  /** How long a call may take once it has a connection. 7 seconds unless given. */
  readonly deadline?: Duration.DurationInput | undefined
}

/** Calls past this many wait their turn. It is also the most writes of one client that can share a commit. */
export const maxConnections = 128

const defaultDeadline = Duration.seconds(7)

/** Below the minute after which load balancers commonly drop an idle connection. */
const idleConnectionMillis = 30_000

/** Connections to one run service. A call that got no answer fails with the code `Unavailable`. */
export interface Channel {
  readonly unary: <I extends DescMessage, O extends DescMessage>(
    method: DescMethodUnary<I, O>,
    request: MessageInitShape<I>
  ) => Effect.Effect<MessageShape<O>, ConnectError>
  /** A stream of replies, with no deadline. */
  readonly stream: <A>(
    call: (transport: Transport, options: CallOptions) => AsyncIterable<A>
  ) => Stream.Stream<A, ConnectError>
}

/** Opens a channel on HTTP/1.1, which every ingress carries. Its connections close with the scope. */
export const make = (options: Options): Effect.Effect<Channel, never, Scope.Scope> =>
  Effect.gen(function* () {
    const { origin, protocol } = new URL(options.url)
    const timeoutMs = Duration.toMillis(options.deadline ?? defaultDeadline)
    const clock = yield* Effect.clock
    const line = makeLine(maxConnections)

    const openAgent = (maxSockets: number) => {
      const settings = { keepAlive: true, maxSockets, timeout: idleConnectionMillis }
      return Effect.acquireRelease(
        Effect.sync(() =>
          protocol === "https:" ? new https.Agent({ ...settings, ca: options.ca }) : new http.Agent(settings)
        ),
        (opened) => Effect.sync(() => opened.destroy())
      )
    }
    const agent = yield* openAgent(maxConnections)
    // A stream holds its connection for as long as an action runs, so streams must not use up those of the calls.
    const streams = createConnectTransport({
      baseUrl: options.url,
      httpVersion: "1.1",
      nodeOptions: { agent: yield* openAgent(Infinity) },
      readMaxBytes: replyBytes
    })

    const noAnswer = (why: string) => new ConnectError(`no answer from ${origin}: ${why}`, Code.Unavailable)

    /** A failure of the network, such as a bad certificate, is known by Node's error as its cause. */
    const errorOf = (reason: unknown): ConnectError => {
      const error = ConnectError.from(reason)
      const { cause } = error
      return cause instanceof Error && "code" in cause ? noAnswer(error.rawMessage || String(cause.code)) : error
    }

    const headers = Effect.gen(function* () {
      const span = Option.getOrUndefined(yield* Effect.serviceOption(Tracer.ParentSpan))
      const tracing: Record<string, string> = span?._tag === "Span" ? HttpTraceContext.toHeaders(span) : {}
      const token = options.token && (yield* options.token)
      if (token === undefined) return tracing
      // Checked here because the error for a bad header would quote it.
      return /^[!-~]+$/.test(Redacted.value(token))
        ? { ...tracing, authorization: `Bearer ${Redacted.value(token)}` }
        : yield* Effect.fail(new ConnectError("the token must be visible ASCII with no spaces", Code.Unauthenticated))
    })

    let lastReplyAt = -Infinity
    let stalls = 0

    /** Whatever froze one connection has likely frozen the idle ones. If nothing else answers either, it is a stall. */
    const noteDeadline = () => {
      for (const socket of Object.values(agent.freeSockets).flat()) socket?.destroy()
      if (clock.unsafeCurrentTimeMillis() - lastReplyAt > timeoutMs / 2) stalls++
    }

    /**
     * The deadline starts with a call's turn. A stall fails the whole queue, which would otherwise time out in rounds.
     * A call that is interrupted once sent runs on unheard, which keeps its connection usable.
     */
    const sendInTurn = <Reply extends DescMessage>(prepare: () => UnaryCall<Reply>) =>
      Effect.async<MessageShape<Reply>, ConnectError>((resume) => {
        const stallsBefore = stalls
        let isWanted = true
        const call = async () => {
          if (!isWanted) return
          if (stalls !== stallsBefore) return resume(Effect.fail(noAnswer("earlier calls timed out")))
          try {
            const reply = await send(prepare())
            lastReplyAt = clock.unsafeCurrentTimeMillis()
            resume(Effect.succeed(reply))
          } catch (reason) {
            const error = errorOf(reason)
            const timedOut = error.code === Code.DeadlineExceeded
            if (timedOut) noteDeadline()
            resume(Effect.fail(timedOut ? noAnswer(error.rawMessage) : error))
          }
        }
        const leave: () => void = line(() => void call().then(() => leave()))
        return Effect.sync(() => void (isWanted = false))
      })

    return {
      unary: (method, request) =>
        Effect.flatMap(headers, (headers) =>
          sendInTurn(() => ({
            url: createMethodUrl(options.url, method),
            agent,
            headers,
            body: toBinary(method.input, create(method.input, request)),
            reply: method.output,
            timeoutMs
          }))
        ),
      stream: (call) =>
        Stream.unwrapScoped(
          Effect.gen(function* () {
            const { signal } = yield* Effect.acquireRelease(
              Effect.sync(() => new AbortController()),
              (controller) => Effect.sync(() => controller.abort())
            )
            return Stream.fromAsyncIterable(call(streams, { headers: yield* headers, signal }), errorOf)
          })
        )
    }
  })
