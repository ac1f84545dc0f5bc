/**
 * Serves Connect, gRPC and gRPC-Web on Node's own requests. Connect's server passes each message through abort signals,
 * web headers and a chain of async iterators, which cost more CPU than storing it.
 */
import { Cause, Effect, Exit, Option, Runtime, type Scope } from "effect"
import { RequestRefused, StatusCode, statusCodeOf } from "../../domain/Errors.js"
import { internalError } from "../../services/Defect.js"
import { endCall } from "../http/Refusal.js"
import { type Call, type NodeRequest, type NodeResponse, whenOver } from "../http/Route.js"
import { notFound, pathOf } from "../http/Router.js"
import { shuttingDown } from "../http/Traffic.js"
import { dialectOf } from "./Dialect.js"
import { Exchange } from "./Exchange.js"
import { type Procedure, rpcName, type Runner, type Stop } from "./Procedure.js"

/** A request listener for `node:http` and `node:http2` servers. It tells `keepOpen` of each call that is a stream. */
export type Handler = (request: NodeRequest, response: NodeResponse, keepOpen?: Call["keepOpen"]) => void

const refusal = (code: number, message: string) => new RequestRefused({ code, message })
const cutShort = refusal(StatusCode.Unavailable, "the call was cut short")
const deadlinePassed = refusal(StatusCode.DeadlineExceeded, "the call's deadline has passed")
const defect = refusal(StatusCode.Internal, internalError)

/** A longer timer would fire at once. */
const longestTimerMs = 2 ** 31 - 1

const makeRunner = Effect.map(Effect.interruptible(Effect.runtime()), (runtime): Runner => {
  const fork = Runtime.runFork(runtime)
  return {
    fork,
    errorOf: (exit, method) => {
      if (Exit.isSuccess(exit)) return undefined
      const error = Option.getOrUndefined(Cause.failureOption(exit.cause))
      if (error !== undefined) return refusal(statusCodeOf(error), error.message)
      if (Cause.isInterruptedOnly(exit.cause)) return cutShort
      fork(Effect.annotateLogs(Effect.logError("A request failed unexpectedly", exit.cause), "rpc", rpcName(method)))
      return defect
    }
  }
})

/** Answers on the current runtime, with its logger, tracer and clock. Streams end with `unavailable` when the scope closes. */
export const make = (procedures: ReadonlyArray<Procedure>): Effect.Effect<Handler, never, Scope.Scope> =>
  Effect.gen(function* () {
    const runner = yield* makeRunner
    const byPath = new Map(procedures.map((procedure) => [`/${rpcName(procedure.method)}`, procedure]))
    const streams = new Set<Stop>()
    let isClosed = false
    yield* Effect.addFinalizer(() =>
      Effect.sync(() => {
        isClosed = true
        for (const stop of streams) stop(shuttingDown)
      })
    )

    return (request, response, keepOpen) => {
      const procedure = byPath.get(pathOf(request))
      if (procedure === undefined) return notFound(response)
      const { methodKind } = procedure.method
      const dialect = dialectOf(request, procedure.method)
      if (typeof dialect === "number") {
        // A client that expects both directions at once would hang on a connection that stays open.
        if (methodKind === "bidi_streaming" && request.httpVersionMajor < 2) response.setHeader("connection", "close")
        response.statusCode = dialect
        return void response.end()
      }
      const { error, timeoutMs } = dialect
      if (error !== undefined) {
        error.metadata.forEach((value, name) => response.setHeader(name, value))
        return endCall(request, response, refusal(error.code, error.rawMessage))
      }
      const isStream = methodKind !== "unary"
      if (isStream && isClosed) return endCall(request, response, shuttingDown)
      if (isStream) keepOpen?.({ duplex: methodKind === "bidi_streaming" })

      const stop = procedure.serve(new Exchange(request, response, dialect), runner)
      const deadline =
        timeoutMs === undefined ? undefined : setTimeout(stop, Math.min(timeoutMs, longestTimerMs), deadlinePassed)
      if (isStream) streams.add(stop)
      whenOver(request, response, () => {
        clearTimeout(deadline)
        streams.delete(stop)
        stop(cutShort)
      })
    }
  })
