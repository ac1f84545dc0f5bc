import type {
  DescMessage,
  DescMethod,
  DescMethodServerStreaming,
  DescMethodUnary,
  MessageInitShape,
  MessageShape
} from "@bufbuild/protobuf"
import { Headers, HttpTraceContext } from "@effect/platform"
import { Array as Arr, Effect, type Exit, type Fiber, Option, Stream } from "effect"
import type { ActionError, RecordError, RequestRefused } from "../../domain/Errors.js"
import type { Dialect } from "./Dialect.js"
import type { Exchange } from "./Exchange.js"
import { decoder, type FromBinary, readMessage } from "./Incoming.js"

/** What a handler may fail with. */
export type HandlerError = RecordError | ActionError

/** How a procedure runs effects for one call. */
export interface Runner {
  readonly fork: <A>(effect: Effect.Effect<A, HandlerError>) => Fiber.RuntimeFiber<A, HandlerError>
  /** What the client is told of an outcome: nothing if it is a success. A defect is logged, and not told. */
  readonly errorOf: (exit: Exit.Exit<unknown, HandlerError>, method: DescMethod) => RequestRefused | undefined
}

/** Stops a call because its client has left, its deadline has passed or the server is shutting down. */
export type Stop = (reason: RequestRefused) => void

/** One RPC, and how to answer it. */
export interface Procedure {
  readonly method: DescMethod
  readonly serve: (exchange: Exchange, runner: Runner) => Stop
}

/** The name of an RPC, which is also its path after the first slash. */
export const rpcName = ({ name, parent }: DescMethod): string => `${parent.typeName}/${name}`

/** Only a caller that is tracing pays for a span. */
const traced = <A, E>(effect: Effect.Effect<A, E>, method: DescMethod, { request }: Exchange): Effect.Effect<A, E> => {
  const { traceparent } = request.headers
  if (traceparent === undefined) return effect
  return Effect.withSpan(effect, rpcName(method), {
    kind: "server",
    parent: Option.getOrUndefined(HttpTraceContext.w3c(Headers.fromInput({ traceparent }))),
    attributes: { "rpc.service": method.parent.typeName, "rpc.method": method.name },
    captureStackTrace: false
  })
}

type Send<Output extends DescMessage> = (reply: MessageInitShape<Output>) => Effect.Effect<void>

/** A call with one request. Its work has a fiber, which is interrupted when the call is stopped. */
const withOneRequest = <Output extends DescMessage>(
  method: DescMethod & { readonly output: Output },
  work: (request: Buffer, dialect: Dialect, send: Send<Output>) => Effect.Effect<void, HandlerError>
): Procedure => ({
  method,
  serve: (exchange, { errorOf, fork }) => {
    const { dialect, request } = exchange
    const send: Send<Output> = (reply) =>
      exchange.send(Arr.unsafeGet(exchange.encode<Output>(method.output, [reply]), 0))
    let fiber: Fiber.RuntimeFiber<void, HandlerError> | undefined
    let isStopped = false
    readMessage(request, dialect, (message) => {
      if (isStopped) return
      const answer = Effect.flatMap(message, (bytes) => work(bytes, dialect, send))
      fiber = fork(traced(answer, method, exchange))
      fiber.addObserver((exit) => {
        fiber = undefined
        exchange.end(errorOf(exit, method))
      })
    })
    return (reason) => {
      isStopped = true
      exchange.end(reason)
      fiber?.unsafeInterruptAsFork(fiber.id())
    }
  }
})

type Answer<Output extends DescMessage> = Effect.Effect<MessageInitShape<Output>, HandlerError>

/** Quicker ways with a binary request. */
interface Shortcuts<Input extends DescMessage, Output extends DescMessage> {
  readonly fromBinary?: FromBinary<Input>
  /** Answers a request that is not decoded, or gives nothing to have it decoded after all. */
  readonly answerBinary?: (request: Buffer) => Answer<Output> | undefined
}

/** An RPC with one request and one reply. */
export const unary = <Input extends DescMessage, Output extends DescMessage>(
  method: DescMethodUnary<Input, Output>,
  answer: (request: MessageShape<Input>) => Answer<Output>,
  { answerBinary, fromBinary }: Shortcuts<Input, Output> = {}
): Procedure => {
  const decode = decoder<Input>(method.input, fromBinary)
  return withOneRequest<Output>(method, (request, dialect, send) => {
    const reply =
      (dialect.isJson ? undefined : answerBinary?.(request)) ?? Effect.flatMap(decode(request, dialect), answer)
    return Effect.flatMap(reply, send)
  })
}

/** An RPC that answers with a stream, at the client's pace. */
export const serverStream = <Input extends DescMessage, Output extends DescMessage>(
  method: DescMethodServerStreaming<Input, Output>,
  answer: (request: MessageShape<Input>) => Stream.Stream<MessageInitShape<Output>, HandlerError>
): Procedure => {
  const decode = decoder<Input>(method.input)
  return withOneRequest<Output>(method, (request, dialect, send) =>
    Effect.flatMap(decode(request, dialect), (message) => Stream.runForEach(answer(message), send))
  )
}
