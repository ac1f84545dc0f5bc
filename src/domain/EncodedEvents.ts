import { fromBinary } from "@bufbuild/protobuf"
import { Array as Arr } from "effect"
import { valuesPerRequest } from "./Density.js"
import { RecordActionEventsRequestSchema } from "./idl/flyteidl2/workflow/internal_run_service_pb.js"
import { type EventHead as Head, EventHeadsSchema } from "./idl/flyterecorder/v1/event_head_pb.js"
import { Limits } from "./Limits.js"
import { partAt } from "./WireFields.js"
import { countValues } from "./WireWalk.js"

/** The fields of an `ActionEvent` that are checked, or have a column. */
export type EventHead = Omit<Head, "$typeName">

/** An event as its caller encoded it, which can be stored as it is. */
export interface EncodedEvent {
  readonly head: EventHead
  readonly bytes: Uint8Array
}

/** Shallow enough that no decoder's limit on nesting is near. */
const deepest = 50

/**
 * The events of a `RecordActionEventsRequest`, with only their heads decoded. Gives nothing if one may have a message
 * to cut, or is not well formed, since whoever reads the table would then be handed what the caller sent.
 */
export const encodedEvents = (request: Uint8Array): ReadonlyArray<EncodedEvent> | undefined => {
  const schema = RecordActionEventsRequestSchema
  if ((countValues(schema, request, valuesPerRequest, deepest) ?? Infinity) > valuesPerRequest) return undefined
  const { rest, values } = partAt(schema.field.events, request)
  // An event is a view of the request, and would keep the rest of it in memory.
  if (rest.length > 0 || values.some(({ length }) => length > Limits.messageBytes)) return undefined
  const { events } = fromBinary(EventHeadsSchema, request, { readUnknownFields: false })
  return Arr.zipWith(events, values, (head, bytes) => ({ head, bytes }))
}
