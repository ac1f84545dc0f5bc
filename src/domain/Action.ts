import { Schema } from "effect"
import { ActionId } from "./ActionId.js"
import { Failure } from "./Failure.js"
import { EnrichedIdentitySchema } from "./idl/flyteidl2/common/identity_pb.js"
import { LiteralSchema } from "./idl/flyteidl2/core/literals_pb.js"
import { LiteralTypeSchema } from "./idl/flyteidl2/core/types_pb.js"
import { RunSpecSchema } from "./idl/flyteidl2/task/run_pb.js"
import { TaskSpecSchema, TraceSpecSchema } from "./idl/flyteidl2/task/task_definition_pb.js"
import { ActionAttemptSchema, ConditionActionSchema } from "./idl/flyteidl2/workflow/run_definition_pb.js"
import { Phase } from "./Phase.js"
import { protoSchema } from "./ProtoSchema.js"
import { Labels } from "./Report.js"
import { Millis } from "./Time.js"

/** Every kind of action, at the index that is its number on the wire and in the tables. */
export const actionKinds = ["unspecified", "task", "trace", "condition"] as const

/** A recorded action, as lists show it. A run is shown as its root action. */
export const Action = Schema.Struct({
  id: ActionId,
  parent: Schema.optional(Schema.String),
  group: Schema.optional(Schema.String),
  kind: Schema.Literal(...actionKinds),
  phase: Phase,
  attempts: Schema.Number,
  /** Flyte's `CatalogCacheStatus`. */
  cacheStatus: Schema.Number,
  startedAt: Millis,
  endedAt: Schema.optional(Millis),
  durationMs: Schema.optional(Schema.Number),
  /** The name of the task, trace or condition. */
  functionName: Schema.String,
  task: Schema.optional(
    Schema.Struct({ project: Schema.String, domain: Schema.String, name: Schema.String, version: Schema.String })
  ),
  taskType: Schema.String,
  shortName: Schema.optional(Schema.String),
  environment: Schema.optional(Schema.String),
  /** The type of value that a condition waits for. */
  conditionType: Schema.optional(protoSchema(LiteralTypeSchema)),
  /** The name of Flyte's `RunSource`, such as `RUN_SOURCE_CLI`. */
  source: Schema.optional(Schema.String),
  executedBy: Schema.optional(protoSchema(EnrichedIdentitySchema)),
  trigger: Schema.optional(Schema.Struct({ name: Schema.String, taskName: Schema.String, revision: Schema.Number })),
  labels: Schema.optional(Labels)
})
export type Action = typeof Action.Type

/** All that is recorded of an action. */
export const ActionDetails = Schema.Struct({
  ...Action.fields,
  spec: Schema.optional(
    Schema.Union(
      Schema.Struct({ case: Schema.Literal("task"), value: protoSchema(TaskSpecSchema) }),
      Schema.Struct({ case: Schema.Literal("trace"), value: protoSchema(TraceSpecSchema) }),
      Schema.Struct({ case: Schema.Literal("condition"), value: protoSchema(ConditionActionSchema) })
    )
  ),
  runSpec: Schema.optional(protoSchema(RunSpecSchema)),
  /** Each attempt, oldest first. */
  history: Schema.Array(protoSchema(ActionAttemptSchema)),
  error: Schema.optional(Failure),
  abortReason: Schema.optional(Schema.String),
  /** The value that a condition was signalled with, and who sent it. */
  output: Schema.optional(protoSchema(LiteralSchema)),
  principal: Schema.optional(protoSchema(EnrichedIdentitySchema))
})
export type ActionDetails = typeof ActionDetails.Type
