import { Code, ConnectError, type HandlerContext } from "@connectrpc/connect"
import { Headers, HttpTraceContext } from "@effect/platform"
import { Cause, Effect, Exit, type Fiber, Mailbox, Option, Runtime, type Scope, Stream } from "effect"
import { setMaxListeners } from "node:events"
import { type ActionError, type RecordError, statusCodeOf } from "../../domain/Errors.js"

/** What a handler may fail with. A `ConnectError` goes to the client as it is. */
export type HandlerError = RecordError | ActionError | ConnectError

/** Runs effects on behalf of Connect's handlers, which speak promises and async iterables. */
export interface Bridge {
  /** Answers one call. The effect starts at once, and is interrupted if the client leaves or its deadline passes. */
  readonly unary: <A>(effect: Effect.Effect<A, HandlerError>, context: HandlerContext) => Promise<A>
  /** Answers with a stream, at the client's pace. It ends with `unavailable` when the bridge's scope closes. */
  readonly stream: <A>(stream: Stream.Stream<A, HandlerError>, context: HandlerContext) => AsyncIterable<A>
  /** Starts the work for one message of a stream at once, with no span, and lets it finish if the client leaves. */
  readonly detached: <A>(effect: Effect.Effect<A, HandlerError>, context: HandlerContext) => Promise<A>
  /** Calls back once, when the client leaves or the scope closes. The result withdraws the callback. */
  readonly onEnd: (context: HandlerContext, callback: (reason: ConnectError) => void) => () => void
}

const rpcName = ({ method, service }: HandlerContext): string => `${service.typeName}/${method.name}`

/** Only a caller that is tracing pays for a span. */
const traced = <A, E>(effect: Effect.Effect<A, E>, context: HandlerContext): Effect.Effect<A, E> => {
  const traceparent = context.requestHeader.get("traceparent")
  if (traceparent === null) return effect
  return Effect.withSpan(effect, rpcName(context), {
    kind: "server",
    parent: Option.getOrUndefined(HttpTraceContext.w3c(Headers.fromInput({ traceparent }))),
    attributes: { "rpc.service": context.service.typeName, "rpc.method": context.method.name },
    captureStackTrace: false
  })
}

const onAbort = (signal: AbortSignal, callback: () => void): (() => void) => {
  if (signal.aborted) callback()
  else signal.addEventListener("abort", callback)
  return () => signal.removeEventListener("abort", callback)
}

const clientLeft = (context: HandlerContext): ConnectError => ConnectError.from(context.signal.reason, Code.Canceled)

/** A bridge on the current runtime, with its logger, tracer and clock. */
export const makeBridge: Effect.Effect<Bridge, never, Scope.Scope> = Effect.gen(function* () {
  const runFork = Runtime.runFork(yield* Effect.interruptible(Effect.runtime()))
  const closing = new AbortController()
  setMaxListeners(0, closing.signal)
  yield* Effect.addFinalizer(() => Effect.sync(() => closing.abort()))

  const errorOf = (cause: Cause.Cause<HandlerError>, context: HandlerContext): ConnectError => {
    const error = Option.getOrUndefined(Cause.failureOption(cause))
    if (error) return "_tag" in error ? new ConnectError(error.message, statusCodeOf(error)) : error
    if (Cause.isInterruptedOnly(cause)) {
      return context.signal.aborted ? clientLeft(context) : new ConnectError("the call was cut short", Code.Unavailable)
    }
    runFork(Effect.logError("A request failed unexpectedly", cause).pipe(Effect.annotateLogs("rpc", rpcName(context))))
    return new ConnectError("internal error; the server's log has the cause", Code.Internal)
  }

  const resultOf = <A>(fiber: Fiber.RuntimeFiber<A, HandlerError>, context: HandlerContext): Promise<A> =>
    new Promise((resolve, reject) =>
      fiber.addObserver((exit) => (Exit.isSuccess(exit) ? resolve(exit.value) : reject(errorOf(exit.cause, context))))
    )

  const onEnd: Bridge["onEnd"] = (context, callback) => {
    const ended = new AbortController()
    const withdrawals = [context.signal, closing.signal].map((signal) => onAbort(signal, () => ended.abort()))
    const withdraw = () => withdrawals.forEach((remove) => remove())
    onAbort(ended.signal, () => {
      withdraw()
      callback(
        closing.signal.aborted ? new ConnectError("the server is shutting down", Code.Unavailable) : clientLeft(context)
      )
    })
    return withdraw
  }

  return {
    onEnd,
    detached: (effect, context) => resultOf(runFork(effect), context),
    unary: (effect, context) => {
      const fiber = runFork(traced(effect, context))
      fiber.addObserver(onAbort(context.signal, () => fiber.unsafeInterruptAsFork(fiber.id())))
      return resultOf(fiber, context)
    },
    async *stream<A>(stream: Stream.Stream<A, HandlerError>, context: HandlerContext) {
      const handoff = await resultOf(runFork(Mailbox.make<A, HandlerError>(1)), context)
      // The stream has a fiber of its own, so that it is released even while a client that does not read blocks us.
      const pump = runFork(
        Mailbox.into(
          traced(
            Stream.runForEach(stream, (item) => handoff.offer(item)),
            context
          ),
          handoff
        )
      )
      const stop = () => pump.unsafeInterruptAsFork(pump.id())
      const withdraw = onEnd(context, (reason) => runFork(handoff.fail(reason)).addObserver(stop))
      const take = Effect.optionFromOptional(handoff.take)
      try {
        for (;;) {
          const next = await resultOf(runFork(take), context)
          if (Option.isNone(next)) return
          yield next.value
        }
      } finally {
        withdraw()
        stop()
      }
    }
  }
})
