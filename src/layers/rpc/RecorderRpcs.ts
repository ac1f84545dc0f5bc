import { Rpc, RpcGroup } from "@effect/rpc"
import { Schema } from "effect"
import { ActionDetails } from "../../domain/Action.js"
import { ActionId, RunId } from "../../domain/ActionId.js"
import { ActionError, QueryError, RecordError } from "../../domain/Errors.js"
import { ActionEventSchema } from "../../domain/idl/flyteidl2/workflow/run_definition_pb.js"
import { ListQuery, Page } from "../../domain/ListQuery.js"
import { protoSchema } from "../../domain/ProtoSchema.js"
import { ActionRecord, ActionUpdate, OpenAction, StoredState } from "../../domain/Report.js"

/** The client calls a struct's `make` on each payload, which compiles a parser anew if the struct holds a message. */
const withoutMake = <A, I>(schema: Schema.Schema<A, I>) => Schema.make<A, I>(schema.ast)

/** `RunService` as an @effect/rpc group. It is served at `/rpc`, over HTTP with ndjson. */
export class RecorderRpcs extends RpcGroup.make(
  Rpc.make("record", { payload: withoutMake(ActionRecord), error: RecordError }),
  Rpc.make("update", { payload: withoutMake(ActionUpdate), error: ActionError }),
  Rpc.make("recordEvents", { payload: { events: Schema.Array(protoSchema(ActionEventSchema)) }, error: RecordError }),
  Rpc.make("check", {
    payload: { ids: Schema.Array(ActionId) },
    success: Schema.Array(Schema.NullOr(StoredState)),
    error: QueryError
  }),
  Rpc.make("listOpen", {
    payload: { source: Schema.String, after: Schema.optional(ActionId) },
    success: Schema.Array(OpenAction),
    error: QueryError
  }),
  Rpc.make("get", { payload: ActionId, success: ActionDetails, error: ActionError }),
  Rpc.make("getRun", { payload: RunId, success: ActionDetails, error: ActionError }),
  Rpc.make("list", { payload: ListQuery, success: Page, error: QueryError }),
  Rpc.make("watch", { payload: ActionId, success: ActionDetails, error: ActionError, stream: true })
) {}

/** The name of one of the group's calls. */
export type RpcName = RpcGroup.Rpcs<typeof RecorderRpcs>["_tag"]

/** The token that each call needs. `check` and `listOpen` show no spec, and a watcher with a write token needs them. */
export const permissions: Readonly<Record<RpcName, "read" | "write">> = {
  record: "write",
  update: "write",
  recordEvents: "write",
  check: "write",
  listOpen: "write",
  get: "read",
  getRun: "read",
  list: "read",
  watch: "read"
}
