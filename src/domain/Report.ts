import { Schema } from "effect"
import { ActionId } from "./ActionId.js"
import { Failure } from "./Failure.js"
import { EnrichedIdentitySchema } from "./idl/flyteidl2/common/identity_pb.js"
import { LiteralSchema } from "./idl/flyteidl2/core/literals_pb.js"
import {
  ConditionActionSchema,
  TaskActionSchema,
  TraceActionSchema
} from "./idl/flyteidl2/workflow/run_definition_pb.js"
import { Phase } from "./Phase.js"
import { protoSchema } from "./ProtoSchema.js"
import { Millis } from "./Time.js"

/** What a reporter knows of an action's state. What it leaves out keeps its stored value. */
export const StatusReport = Schema.Struct({
  phase: Phase,
  /** The attempt's number, from 1. */
  attempts: Schema.optional(Schema.Number),
  /** Flyte's `CatalogCacheStatus`. */
  cacheStatus: Schema.optional(Schema.Number),
  startedAt: Schema.optional(Millis),
  /** For a terminal phase. Defaults to the time of the call. */
  endedAt: Schema.optional(Millis),
  /** For FAILED and TIMED_OUT. Kept unless the executor sent an event for that failure. */
  error: Schema.optional(Failure),
  /** For ABORTED. */
  abortReason: Schema.optional(Schema.String),
  /** The value that a condition was signalled with, and who sent it. */
  output: Schema.optional(protoSchema(LiteralSchema)),
  principal: Schema.optional(protoSchema(EnrichedIdentitySchema))
})
export type StatusReport = typeof StatusReport.Type

/** A Kubernetes object. Names are reused; the UID is not. */
export const ObjectRef = Schema.Struct({ name: Schema.String, uid: Schema.String })
export type ObjectRef = typeof ObjectRef.Type

/** The TaskAction behind a report. `source` identifies its cluster and namespace. */
export const Origin = Schema.Struct({ source: Schema.String, ...ObjectRef.fields })
export type Origin = typeof Origin.Type

/** What an action is, in Flyte's messages. */
export const ActionSpec = Schema.Union(
  Schema.Struct({ case: Schema.Literal("task"), value: protoSchema(TaskActionSchema) }),
  Schema.Struct({ case: Schema.Literal("trace"), value: protoSchema(TraceActionSchema) }),
  Schema.Struct({ case: Schema.Literal("condition"), value: protoSchema(ConditionActionSchema) })
)
export type ActionSpec = typeof ActionSpec.Type

/** A run's labels. */
export const Labels = Schema.Record({ key: Schema.String, value: Schema.String })

/** All that is needed to create an action's row. */
export const ActionRecord = Schema.Struct({
  id: ActionId,
  /** The parent action's name. A run's root has none. */
  parent: Schema.optional(Schema.String),
  group: Schema.optional(Schema.String),
  /** Who started the action. */
  subject: Schema.optional(Schema.String),
  inputUri: Schema.optional(Schema.String),
  labels: Schema.optional(Labels),
  spec: ActionSpec,
  /** Applied with the record, also to a row that exists. Without it a new row is QUEUED. */
  status: Schema.optional(StatusReport),
  origin: Schema.optional(Origin)
})
export type ActionRecord = typeof ActionRecord.Type

/** A change of state for an action that has a row. */
export const ActionUpdate = Schema.Struct({ id: ActionId, status: StatusReport, origin: Schema.optional(Origin) })
export type ActionUpdate = typeof ActionUpdate.Type

/** As much of a row as a comparison with its TaskAction needs. */
export const StoredState = Schema.Struct({
  phase: Phase,
  attempts: Schema.Number,
  presumed: Schema.Boolean,
  /** Whether a FAILED or TIMED_OUT row has an event for that failure. */
  explained: Schema.Boolean
})
export type StoredState = typeof StoredState.Type

/** An action whose row is not terminal, and the TaskAction that reported it. */
export const OpenAction = Schema.Struct({ id: ActionId, ...ObjectRef.fields })
export type OpenAction = typeof OpenAction.Type
