/** Between the group's values and their JSON. The library's own server does this in effects, at several times the cost. */
import { Rpc, type RpcGroup } from "@effect/rpc"
import type { ResponseExitEncoded } from "@effect/rpc/RpcMessage"
import { Either, type Exit, Schema } from "effect"
import { ActionDetails } from "../../domain/Action.js"
import { invalidArgument, type RequestRefused } from "../../domain/Errors.js"
import { cutMessage } from "../../domain/Text.js"
import { permissions, RecorderRpcs, type RpcName } from "./RecorderRpcs.js"

/** Any of the group's calls. */
export type RecorderRpc = RpcGroup.Rpcs<typeof RecorderRpcs>

/** What the route needs to know of one call. */
export interface Codec {
  readonly name: RpcName
  readonly permission: "read" | "write"
  readonly decodePayload: (payload: unknown) => Either.Either<Rpc.Payload<RecorderRpc>, RequestRefused>
  readonly encodeExit: (exit: Exit.Exit<unknown, unknown>) => ResponseExitEncoded["exit"]
}

const codecOf = (rpc: RecorderRpc): Codec => {
  const decode = Schema.decodeUnknownEither(Schema.asSchema(rpc.payloadSchema))
  return {
    name: rpc._tag,
    permission: permissions[rpc._tag],
    decodePayload: (payload) =>
      // The library throws while it words its refusal of a payload that is nested too deeply to print.
      Either.try({
        try: () => Either.mapLeft(decode(payload), ({ message }) => message),
        catch: (defect) => `the payload cannot be read (${String(defect)})`
      }).pipe(
        Either.flatMap((decoded) => decoded),
        Either.mapLeft((problem) => invalidArgument(cutMessage(problem)))
      ),
    encodeExit: Schema.encodeUnknownSync(Rpc.exitSchema(rpc))
  }
}

/** By the name of the call. */
export const codecs: ReadonlyMap<string, Codec> = new Map(
  Array.from(RecorderRpcs.requests, ([name, rpc]) => [name, codecOf(rpc)])
)

/** What `watch`, the group's one stream, sends. */
export const encodeChunk = Schema.encodeUnknownSync(Schema.NonEmptyArray(ActionDetails))
