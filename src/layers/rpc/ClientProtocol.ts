import { RpcClient } from "@effect/rpc"
import type { RequestEncoded } from "@effect/rpc/RpcMessage"
import { Duration, Effect, FiberSet, identity, Option, Queue, type Scope, Stream, Tracer } from "effect"
import { limitExceeded } from "../../domain/Errors.js"
import { Limits } from "../../domain/Limits.js"
import { exceeds } from "../../domain/Text.js"
import * as Transport from "./Transport.js"
import { callsPerRequest, failedExit, line, type Problem } from "./Wire.js"

/** The requests in flight for unary calls. While all are busy, waiting calls gather into fuller ones. */
const unaryConnections = 32

/** Each `watch` has a connection to itself, so that a slow reader holds up nothing else. */
const watchConnections = 4_096

/** A request takes no further call past this length. It stays under the 1 MiB that nginx accepts by default. */
const batchLength = 256 * 1024

/** A request has one deadline, that of its oldest call, which spares a timer per call. Its calls are this close in age. */
const batchSpreadMs = 100

interface Pending {
  readonly id: string
  readonly tag: string
  readonly text: string
  /** When it was made. */
  readonly at: number
}

interface Batch {
  readonly calls: Array<Pending>
  readonly at: number
  length: number
}

const tooLarge = limitExceeded(`the request is larger than ${Limits.requestBytes} bytes`)

const batchesOf = (calls: Iterable<Pending>): Array<Batch> => {
  const batches: Array<Batch> = []
  for (const call of calls) {
    const last = batches.at(-1)
    if (last !== undefined && last.length + call.text.length <= batchLength && call.at - last.at <= batchSpreadMs) {
      last.calls.push(call)
      last.length += call.text.length
    } else {
      batches.push({ calls: [call], length: call.text.length, at: call.at })
    }
  }
  return batches
}

/** Passes on the caller's span, if it is in one. */
const withTrace = (request: RequestEncoded): Effect.Effect<RequestEncoded> =>
  Effect.map(
    Effect.serviceOption(Tracer.ParentSpan),
    Option.match({
      onNone: () => request,
      onSome: ({ traceId, spanId, sampled }) => ({ ...request, traceId, spanId, sampled })
    })
  )

/**
 * Carries an @effect/rpc client's calls over HTTP/1.1. Concurrent unary calls share requests, so thousands in flight
 * need few connections. A call that gets no answer ends with a typed error, and no other call with it.
 */
export const make = (options: Transport.Options): Effect.Effect<RpcClient.Protocol["Type"], never, Scope.Scope> =>
  RpcClient.Protocol.make(
    Effect.fnUntraced(function* (deliver) {
      const { deadline = Transport.defaultDeadline } = options
      const postUnary = yield* Transport.make(options, unaryConnections)
      const postWatch = yield* Transport.make(options, watchConnections)
      const clock = yield* Effect.clock
      const queue = yield* Queue.unbounded<string>()
      const connections = yield* Effect.makeSemaphore(unaryConnections)
      const requests = yield* FiberSet.make()
      /** A call that its caller gave up leaves this map, and is never sent. */
      const waiting = new Map<string, Pending>()

      const exchange = (
        calls: ReadonlyArray<Pending>,
        post: Transport.Post,
        limit: (request: Effect.Effect<void, Problem>) => Effect.Effect<void, Problem>
      ) => {
        const open = new Map(calls.map((call) => [call.id, call]))
        return post(calls.map(({ text }) => text).join("")).pipe(
          Stream.runForEach((message) => {
            // A call that has left `open` must get its end, even if the deadline passes now.
            if (message._tag === "Exit" && open.delete(message.requestId))
              return Effect.uninterruptible(deliver(message))
            return message._tag === "Chunk" && open.has(message.requestId) ? deliver(message) : Effect.void
          }),
          limit,
          Effect.as(Transport.unavailable("the answer ended before the call did")),
          Effect.merge,
          Effect.catchAllDefect((defect) => Effect.succeed(Transport.failedUnexpectedly(defect))),
          Effect.flatMap((problem) => Effect.forEach(open.values(), (call) => deliver(failedExit(call, problem)))),
          Effect.asVoid
        )
      }

      const claim = (id: string): ReadonlyArray<Pending> => {
        const call = waiting.get(id)
        return waiting.delete(id) && call !== undefined ? [call] : []
      }

      const dispatch = Effect.gen(function* () {
        const first = yield* Queue.take(queue)
        // Waits for a free connection before it gathers the rest.
        yield* connections.withPermits(1)(Effect.yieldNow())
        const ids = [first, ...(yield* Queue.takeUpTo(queue, callsPerRequest - 1))]
        for (const batch of batchesOf(ids.flatMap(claim))) {
          yield* connections.take(1)
          const now = clock.unsafeCurrentTimeMillis()
          const onTimeout = () => Transport.missed(deadline)
          const duration = batch.at + Duration.toMillis(deadline) - now
          const request = exchange(batch.calls, postUnary, Effect.timeoutFail({ duration, onTimeout }))
          yield* FiberSet.run(requests, Effect.ensuring(request, connections.release(1)))
        }
      })
      yield* Effect.forkScoped(Effect.interruptible(Effect.forever(dispatch)))

      const start = (request: RequestEncoded): Effect.Effect<unknown> => {
        const call = { id: request.id, tag: request.tag, text: line(request), at: clock.unsafeCurrentTimeMillis() }
        if (exceeds(call.text, Limits.requestBytes)) return deliver(failedExit(call, tooLarge))
        if (call.tag === "watch") return exchange([call], postWatch, identity)
        waiting.set(call.id, call)
        return Queue.offer(queue, call.id)
      }

      return {
        send: (message) =>
          message._tag === "Request"
            ? Effect.flatMap(withTrace(message), start)
            : Effect.sync(() => message._tag === "Interrupt" && waiting.delete(message.requestId)),
        supportsAck: false,
        supportsTransferables: false
      }
    })
  )
