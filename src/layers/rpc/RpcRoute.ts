import { Headers } from "@effect/platform"
import { RpcServer } from "@effect/rpc"
import { type Request, type RequestEncoded, RequestId } from "@effect/rpc/RpcMessage"
import { Context, Effect, Either, Layer, Runtime, Scope } from "effect"
import { invalidArgument, type RequestRefused } from "../../domain/Errors.js"
import { RunService, takesSharedRecords } from "../../services/RunService.js"
import { endCall, ndjson } from "../http/Refusal.js"
import type { Call, NodeRequest, NodeResponse, Route } from "../http/Route.js"
import { type Exchange, send } from "./Answers.js"
import { type Codec, makeCodecs, type RecorderRpc } from "./Codec.js"
import * as Handlers from "./Handlers.js"
import { RecorderRpcs } from "./RecorderRpcs.js"
import { Reply } from "./Reply.js"
import * as Requests from "./Requests.js"
import { failedExit, heartbeatMs, rpcPath } from "./Wire.js"

const unknownCall = invalidArgument(`unknown call; the calls are ${[...RecorderRpcs.requests.keys()].join(", ")}`)
const notNdjson = invalidArgument(`${rpcPath} takes a POST with the content type ${ndjson}, and no content encoding`)

const isNdjsonPost = ({ method, headers }: NodeRequest): boolean =>
  method === "POST" &&
  headers["content-type"]?.toLowerCase().startsWith(ndjson) === true &&
  (headers["content-encoding"] ?? "identity") === "identity"

/** A call that may run, with its payload decoded. */
interface Admitted {
  readonly codec: Codec
  readonly request: Request<RecorderRpc>
}

const admit = (
  { headers, id, payload }: RequestEncoded,
  codec: Codec | undefined,
  call: Call
): Either.Either<Admitted, RequestRefused> => {
  if (codec === undefined) return Either.left(unknownCall)
  const denial = call.denials[codec.permission]
  if (denial !== undefined) return Either.left(denial)
  return Either.map(codec.decodePayload(payload), (payload) => ({
    codec,
    request: { _tag: "Request", id: RequestId(id), tag: codec.name, payload, headers: Headers.fromInput(headers) }
  }))
}

/** Runs the library's server without its HTTP protocol, which has no back-pressure and no size limit. */
const serve = (exchanges: ReadonlyMap<number, Exchange>) =>
  Effect.flatMap(Layer.build(Handlers.layer), (handlers) =>
    RpcServer.makeNoSerialization(RecorderRpcs, {
      disableTracing: true,
      disableFatalDefects: true,
      disableClientAcks: true,
      onFromServer: (message) =>
        Effect.suspend(() => {
          const exchange = exchanges.get(message.clientId)
          return exchange === undefined ? Effect.void : send(exchange, message)
        })
    }).pipe(Effect.provide(handlers))
  ).pipe(
    // The library copies the context for each call, so it gets no more of it than it needs.
    Effect.mapInputContext<RunService | Scope.Scope, RunService | Scope.Scope>(Context.pick(RunService, Scope.Scope))
  )

/** `RecorderRpcs` at `/rpc`. A request may carry many calls, each with its own access check and its own outcome. */
export const make: Effect.Effect<Route, never, RunService | Scope.Scope> = Effect.gen(function* () {
  const exchanges = new Map<number, Exchange>()
  const codecs = makeCodecs(takesSharedRecords(yield* RunService))
  const server = yield* serve(exchanges)
  const runFork = Runtime.runFork(Runtime.updateContext(yield* Effect.runtime(), () => Context.empty()))
  let nextClient = 0

  const keepOpen = ({ reply, running }: Exchange, response: NodeResponse, call: Call): void => {
    const heartbeat = setInterval(() => reply.heartbeat(), heartbeatMs)
    response.on("close", () => clearInterval(heartbeat))
    call.keepOpen({
      end: (reason) => {
        for (const [id, { name }] of running) reply.write(failedExit({ id: String(id), tag: name }, reason))
        reply.end()
      }
    })
  }

  const start = (calls: ReadonlyArray<Admitted>, reply: Reply, response: NodeResponse, call: Call): void => {
    const client = nextClient++
    const exchange = { reply, running: new Map(calls.map(({ codec, request }) => [request.id, codec])) }
    exchanges.set(client, exchange)
    if (calls.some(({ request }) => request.tag === "watch")) keepOpen(exchange, response, call)
    const feeding = runFork(Effect.forEach(calls, ({ request }) => server.write(client, request), { discard: true }))
    response.on("close", () => {
      exchanges.delete(client)
      feeding.addObserver(() => runFork(server.disconnect(client)))
    })
  }

  const handle: Route["handle"] = (request, response, call) => {
    if (!isNdjsonPost(request)) return endCall(request, response, notNdjson)
    Requests.read(request, ({ calls, unreadable }) => {
      const [first] = unreadable
      if (calls.length === 0 && first !== undefined && first.call === undefined) {
        return endCall(request, response, first.refusal)
      }
      const reply = new Reply(response)
      for (const { call = { id: "", tag: "" }, refusal } of unreadable) reply.write(failedExit(call, refusal))
      const admitted: Array<Admitted> = []
      for (const each of calls) {
        const verdict = admit(each, codecs.get(each.tag), call)
        if (Either.isRight(verdict)) admitted.push(verdict.right)
        else reply.write(failedExit(each, verdict.left))
      }
      if (admitted.length === 0) reply.end()
      else start(admitted, reply, response, call)
    })
  }

  return { matches: (path) => path === rpcPath || path === `${rpcPath}/`, permission: "either", handle }
})
