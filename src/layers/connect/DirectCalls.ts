import {
  create,
  type DescMessage,
  type DescMethodUnary,
  fromBinary,
  type MessageInitShape,
  type MessageShape,
  toBinary
} from "@bufbuild/protobuf"
import { contentTypeUnaryProto } from "@connectrpc/connect/protocol-connect"
import { Effect, Either, Exit, Runtime } from "effect"
import { harmlessBytes } from "../../domain/Density.js"
import { invalidArgument, RequestRefused, StatusCode } from "../../domain/Errors.js"
import { refuse, respond } from "../http/Refusal.js"
import type { NodeRequest, NodeResponse } from "../http/Route.js"

/** A unary RPC from bytes to bytes. */
export type DirectCall = readonly [
  path: string,
  answer: (body: Uint8Array) => Effect.Effect<Uint8Array, RequestRefused>
]

/** An RPC whose every outcome is a reply. */
export const directCall = <Input extends DescMessage, Output extends DescMessage>(
  { input, name, output, parent }: DescMethodUnary<Input, Output>,
  answer: (request: MessageShape<Input>) => Effect.Effect<MessageInitShape<Output>>
): DirectCall => [
  `/${parent.typeName}/${name}`,
  (body) =>
    Either.match(
      Either.try(() => fromBinary(input, body)),
      {
        onLeft: (error) => invalidArgument(`the body is not a ${input.name}: ${String(error)}`),
        onRight: (request) => Effect.map(answer(request), (reply) => toBinary(output, create(output, reply)))
      }
    )
]

/** A larger body goes the usual way, on which its values are counted before it is decoded. */
const isPlain = ({ headers, method }: NodeRequest): boolean =>
  method === "POST" &&
  headers["content-type"] === contentTypeUnaryProto &&
  headers["content-encoding"] === undefined &&
  headers.traceparent === undefined &&
  Number(headers["content-length"]) <= harmlessBytes

const internalError = new RequestRefused({
  code: StatusCode.Internal,
  message: "internal error; the server's log has the cause"
})

/**
 * Answers Connect's plainest form, which is what Flyte's services send, without Connect's server: its abort signals,
 * web headers and iterators cost more CPU than the rest of a write. Gives false, and reads nothing, for any other form.
 */
export const make = (
  calls: ReadonlyArray<DirectCall>
): Effect.Effect<(request: NodeRequest, response: NodeResponse) => boolean> =>
  Effect.map(Effect.runtime(), (runtime) => {
    const runFork = Runtime.runFork(runtime)
    const answers = new Map(calls)

    const send = (request: NodeRequest, response: NodeResponse, exit: Exit.Exit<Uint8Array, RequestRefused>) => {
      if (Exit.isSuccess(exit)) return respond(response, 200, contentTypeUnaryProto, exit.value)
      if (exit.cause._tag === "Fail") return refuse(request, response, exit.cause.error)
      runFork(Effect.annotateLogs(Effect.logError("A request failed unexpectedly", exit.cause), "rpc", request.url))
      refuse(request, response, internalError)
    }

    return (request, response) => {
      const answer = answers.get(request.url ?? "")
      if (answer === undefined || !isPlain(request)) return false
      const chunks: Array<Buffer> = []
      request.on("data", (chunk: Buffer) => chunks.push(chunk))
      request.on("end", () => {
        const body = Buffer.concat(chunks)
        // HTTP/2 also ends the body of a request that was cancelled midway.
        if (body.length !== Number(request.headers["content-length"])) return
        runFork(Effect.suspend(() => answer(body))).addObserver((exit) => send(request, response, exit))
      })
      return true
    }
  })
