import { type CallOptions, Code, ConnectError, type Transport } from "@connectrpc/connect"
import { createConnectTransport } from "@connectrpc/connect-node"
import { HttpTraceContext } from "@effect/platform"
import { Duration, Effect, Option, Redacted, type Scope, Stream, Tracer } from "effect"
import * as http from "node:http"
import * as https from "node:https"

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

/** The details of an action hold its spec and every attempt's error. */
const replyBytes = 128 * 1024 * 1024

/** Connections to one run service. A call that got no answer fails with the code `Unavailable`. */
export interface Channel {
  readonly unary: <A>(call: (options: CallOptions) => Promise<A>) => Effect.Effect<A, ConnectError>
  readonly stream: <A>(call: (options: CallOptions) => AsyncIterable<A>) => Stream.Stream<A, ConnectError>
  /** For the clients whose calls are passed to `unary` and `stream`. */
  readonly transport: Transport
}

/** Opens a channel on HTTP/1.1, which every ingress carries. Its connections close with the scope. */
export const make = (options: Options): Effect.Effect<Channel, never, Scope.Scope> =>
  Effect.gen(function* () {
    const { origin, protocol } = new URL(options.url)
    const timeoutMs = Duration.toMillis(options.deadline ?? defaultDeadline)
    const clock = yield* Effect.clock
    const turns = yield* Effect.makeSemaphore(maxConnections)

    const openPool = (maxSockets: number) =>
      Effect.gen(function* () {
        const settings = { keepAlive: true, maxSockets, timeout: idleConnectionMillis }
        const agent = yield* Effect.acquireRelease(
          Effect.sync(() =>
            protocol === "https:" ? new https.Agent({ ...settings, ca: options.ca }) : new http.Agent(settings)
          ),
          (opened) => Effect.sync(() => opened.destroy())
        )
        const transport = createConnectTransport({
          baseUrl: options.url,
          httpVersion: "1.1",
          nodeOptions: { agent },
          readMaxBytes: replyBytes
        })
        return { agent, transport }
      })
    const calls = yield* openPool(maxConnections)
    // A stream holds its connection for as long as an action runs, so streams must not use up those of the calls.
    const streams = yield* openPool(Infinity)

    const noAnswer = (why: string) => new ConnectError(`no answer from ${origin}: ${why}`, Code.Unavailable)

    /** Connect gives failures of the network, such as a bad certificate, many codes. Only they have a cause. */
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
      for (const socket of Object.values(calls.agent.freeSockets).flat()) socket?.destroy()
      if (clock.unsafeCurrentTimeMillis() - lastReplyAt > timeoutMs / 2) stalls++
    }

    const send = <A>(call: (options: CallOptions) => Promise<A>) =>
      Effect.flatMap(headers, (headers) =>
        Effect.tryPromise({
          try: async (signal) => {
            const reply = await call({ headers, signal, timeoutMs })
            lastReplyAt = clock.unsafeCurrentTimeMillis()
            return reply
          },
          catch: (reason) => {
            const error = errorOf(reason)
            if (error.code !== Code.DeadlineExceeded) return error
            noteDeadline()
            return noAnswer(error.rawMessage)
          }
        })
      )

    return {
      transport: { unary: calls.transport.unary, stream: streams.transport.stream },
      // The deadline starts with a call's turn. A stall fails the whole queue, which would otherwise time out in rounds.
      unary: (call) =>
        Effect.suspend(() => {
          const stallsBefore = stalls
          return turns.withPermits(1)(
            Effect.suspend(() =>
              stalls === stallsBefore ? send(call) : Effect.fail(noAnswer("earlier calls timed out"))
            )
          )
        }),
      stream: (call) =>
        Stream.unwrapScoped(
          Effect.gen(function* () {
            const { signal } = yield* Effect.acquireRelease(
              Effect.sync(() => new AbortController()),
              (controller) => Effect.sync(() => controller.abort())
            )
            return Stream.fromAsyncIterable(call({ headers: yield* headers, signal }), errorOf)
          })
        )
    }
  })
