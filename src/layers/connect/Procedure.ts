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
const withOneRequest = <Input extends DescMessage, Output extends DescMessage>(
  method: DescMethod & { readonly input: Input; readonly output: Output },
  work: (request: MessageShape<Input>, send: Send<Output>) => Effect.Effect<void, HandlerError>,
  fromBinary?: FromBinary<Input>
): Procedure => {
  const decode = decoder<Input>(method.input, fromBinary)
  return {
    method,
    serve: (exchange, { errorOf, fork }) => {
      const { dialect, request } = exchange
      const send: Send<Output> = (reply) =>
        exchange.send(Arr.unsafeGet(exchange.encode<Output>(method.output, [reply]), 0))
      let fiber: Fiber.RuntimeFiber<void, HandlerError> | undefined
      let isStopped = false
      readMessage(request, dialect, (message) => {
        if (isStopped) return
        const answer = Effect.flatMap(message, (bytes) =>
          Effect.flatMap(decode(bytes, dialect), (it) => work(it, send))
        )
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
  }
}

/** An RPC with one request and one reply. */
export const unary = <Input extends DescMessage, Output extends DescMessage>(
  method: DescMethodUnary<Input, Output>,
  answer: (request: MessageShape<Input>) => Effect.Effect<MessageInitShape<Output>, HandlerError>,
  fromBinary?: FromBinary<Input>
): Procedure =>
  withOneRequest<Input, Output>(method, (request, send) => Effect.flatMap(answer(request), send), fromBinary)

/** An RPC that answers with a stream, at the client's pace. */
export const serverStream = <Input extends DescMessage, Output extends DescMessage>(
  method: DescMethodServerStreaming<Input, Output>,
  answer: (request: MessageShape<Input>) => Stream.Stream<MessageInitShape<Output>, HandlerError>
): Procedure => withOneRequest<Input, Output>(method, (request, send) => Stream.runForEach(answer(request), send))
