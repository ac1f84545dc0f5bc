import { RpcServer } from "@effect/rpc"
import { constEof, type FromClientEncoded, type FromServerEncoded, type RequestEncoded } from "@effect/rpc/RpcMessage"
import { Context, Effect, Layer, Mailbox, Runtime, type Scope } from "effect"
import { invalidArgument, type RequestRefused, StatusCode } from "../../domain/Errors.js"
import { cutMessage } from "../../domain/Text.js"
import { RunService } from "../../services/RunService.js"
import { endCall, ndjson } from "../http/Refusal.js"
import type { Call, NodeRequest, NodeResponse, Route } from "../http/Route.js"
import * as Handlers from "./Handlers.js"
import { permissions, RecorderRpcs } from "./RecorderRpcs.js"
import { Reply } from "./Reply.js"
import * as Requests from "./Requests.js"
import { failedExit, heartbeatMs, rpcPath } from "./Wire.js"

/** One HTTP request, which the library knows as a client. */
interface Exchange {
  readonly reply: Reply
  /** The names of the calls that have not ended, by id. */
  readonly running: Map<string, string>
}

const permissionOf = new Map(Object.entries(permissions))
const unknownCall = invalidArgument(`unknown call; the calls are ${Object.keys(permissions).join(", ")}`)
const notNdjson = invalidArgument(`${rpcPath} takes a POST with the content type ${ndjson}, and no content encoding`)

const isNdjsonPost = ({ method, headers }: NodeRequest): boolean =>
  method === "POST" &&
  headers["content-type"]?.toLowerCase().startsWith(ndjson) === true &&
  (headers["content-encoding"] ?? "identity") === "identity"

const refusalOf = (request: RequestEncoded, call: Call): RequestRefused | undefined => {
  const permission = permissionOf.get(request.tag)
  return permission === undefined ? unknownCall : call.denials[permission]
}

const unreadablePayload = (defect: unknown) =>
  ({ _tag: "Failure", cause: { _tag: "Die", defect: `the payload cannot be read (${String(defect)})` } }) as const

const send = ({ reply, running }: Exchange, message: FromServerEncoded): Effect.Effect<void> => {
  if (message._tag !== "Exit") return reply.writeAndWait(message)
  const { requestId: id, exit } = message
  const tag = running.get(id) ?? ""
  running.delete(id)
  if (exit._tag === "Success" || exit.cause._tag === "Fail") reply.write(message)
  else if (exit.cause._tag === "Die") {
    // The handlers let no defect through, so this is how the library reports a payload that its schema refused.
    reply.write(failedExit({ id, tag }, invalidArgument(cutMessage(String(exit.cause.defect)))))
  } else {
    // An interruption, passed on as it is, would interrupt the caller.
    reply.write(failedExit({ id, tag }, { code: StatusCode.Unavailable, message: "the server stopped the call" }))
  }
  if (running.size === 0) reply.end()
  return Effect.void
}

/** Runs the library's server on a protocol of our own. Its HTTP protocol has no back-pressure and no size limit. */
const serve = Effect.fnUntraced(function* (exchanges: ReadonlyMap<number, Exchange>) {
  const disconnects = yield* Mailbox.make<number>()
  let receive: (client: number, message: FromClientEncoded) => Effect.Effect<void> = () => Effect.void
  const started = yield* Effect.makeLatch()
  const protocol = Layer.succeed(RpcServer.Protocol, {
    run: (onMessage) => {
      receive = onMessage
      return Effect.zipRight(started.open, Effect.never)
    },
    disconnects,
    send: (client, message) =>
      Effect.suspend(() => {
        const exchange = exchanges.get(client)
        return exchange === undefined ? Effect.void : send(exchange, message)
      }),
    end: () => Effect.void,
    clientIds: Effect.sync(() => new Set(exchanges.keys())),
    initialMessage: Effect.succeedNone,
    supportsAck: false,
    supportsTransferables: false,
    supportsSpanPropagation: false
  })
  yield* RpcServer.make(RecorderRpcs, { disableTracing: true, disableFatalDefects: true }).pipe(
    Effect.provide(Layer.merge(protocol, Handlers.layer)),
    // The library copies the context three times a call, so it gets no more of it than it needs.
    Effect.mapInputContext<RunService, RunService>(Context.pick(RunService)),
    Effect.interruptible,
    Effect.forkScoped
  )
  yield* started.await
  return { receive, disconnects }
})

/** `RecorderRpcs` at `/rpc`. A request may carry many calls, each with its own access check and its own outcome. */
export const make: Effect.Effect<Route, never, RunService | Scope.Scope> = Effect.gen(function* () {
  const exchanges = new Map<number, Exchange>()
  const { receive, disconnects } = yield* serve(exchanges)
  const runFork = Runtime.runFork(Runtime.updateContext(yield* Effect.runtime(), () => Context.empty()))
  let nextClient = 0

  const keepOpen = ({ reply, running }: Exchange, response: NodeResponse, call: Call): void => {
    const heartbeat = setInterval(() => reply.heartbeat(), heartbeatMs)
    response.on("close", () => clearInterval(heartbeat))
    call.keepOpen({
      end: (reason) => {
        for (const [id, tag] of running) reply.write(failedExit({ id, tag }, reason))
        reply.end()
      }
    })
  }

  const start = (calls: ReadonlyArray<RequestEncoded>, reply: Reply, response: NodeResponse, call: Call): void => {
    const client = nextClient++
    const exchange = { reply, running: new Map(calls.map(({ id, tag }) => [id, tag])) }
    exchanges.set(client, exchange)
    if (calls.some(({ tag }) => tag === "watch")) keepOpen(exchange, response, call)
    // The library throws while it words its refusal of a payload that is nested too deeply to print.
    const feed = (request: RequestEncoded) =>
      Effect.catchAllDefect(receive(client, request), (defect) =>
        send(exchange, { _tag: "Exit", requestId: request.id, exit: unreadablePayload(defect) })
      )
    const feeding = runFork(
      Effect.andThen(Effect.forEach(calls, feed, { discard: true }), () => receive(client, constEof))
    )
    response.on("close", () => {
      exchanges.delete(client)
      if (exchange.running.size > 0) feeding.addObserver(() => disconnects.unsafeOffer(client))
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
      const admitted: Array<RequestEncoded> = []
      for (const each of calls) {
        const refusal = refusalOf(each, call)
        if (refusal === undefined) admitted.push(each)
        else reply.write(failedExit(each, refusal))
      }
      if (admitted.length === 0) reply.end()
      else start(admitted, reply, response, call)
    })
  }

  return { matches: (path) => path === rpcPath || path === `${rpcPath}/`, permission: "either", handle }
})
