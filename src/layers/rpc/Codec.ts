/** Between the group's values and their JSON. The library's own server does this in effects, at several times the cost. */
import { Rpc, type RpcGroup } from "@effect/rpc"
import type { ResponseExitEncoded } from "@effect/rpc/RpcMessage"
import { Either, Exit, Schema } from "effect"
import { ActionDetails } from "../../domain/Action.js"
import { invalidArgument, type RequestRefused } from "../../domain/Errors.js"
import { TaskActionSchema } from "../../domain/idl/flyteidl2/workflow/run_definition_pb.js"
import { protoSchema } from "../../domain/ProtoSchema.js"
import { ActionRecord, ActionSpec } from "../../domain/Report.js"
import { decodeSharedTask } from "../../domain/SharedTasks.js"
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

const [taskSpec, ...otherSpecs] = ActionSpec.members
const sharedTaskSpec = Schema.Struct({ ...taskSpec.fields, value: protoSchema(TaskActionSchema, decodeSharedTask) })
const SharedRecord = Schema.Struct({ ...ActionRecord.fields, spec: Schema.Union(sharedTaskSpec, ...otherSpecs) })

/** The end of every write that succeeds. The schema takes long to say so. */
const done = { _tag: "Success", value: undefined } as const

const codecOf = (rpc: RecorderRpc, sharesTasks: boolean): Codec => {
  const payloadSchema = rpc._tag === "record" && sharesTasks ? SharedRecord : rpc.payloadSchema
  const decode = Schema.decodeUnknownEither(Schema.asSchema(payloadSchema))
  const encode = Schema.encodeUnknownSync(Rpc.exitSchema(rpc))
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
    encodeExit: (exit) => (Exit.isSuccess(exit) && exit.value === undefined ? done : encode(exit))
  }
}

/** Each call's codec, by its name. With `sharesTasks`, records of one task decode to one message. */
export const makeCodecs = (sharesTasks: boolean): ReadonlyMap<string, Codec> =>
  new Map(Array.from(RecorderRpcs.requests, ([name, rpc]) => [name, codecOf(rpc, sharesTasks)]))

/** What `watch`, the group's one stream, sends. */
export const encodeChunk = Schema.encodeUnknownSync(Schema.NonEmptyArray(ActionDetails))
