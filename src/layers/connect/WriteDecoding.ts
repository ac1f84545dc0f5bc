/** `fromBinary` for writes. A task that many records repeat is decoded once, and of an event only its head. */
import { create, type DescField, type DescMessage, fromBinary, mergeFromBinary } from "@bufbuild/protobuf"
import { type EncodedEvent, encodedEvents } from "../../domain/EncodedEvents.js"
import {
  type RecordActionEventStreamRequest,
  RecordActionEventStreamRequestSchema,
  type RecordActionRequest,
  RecordActionRequestSchema,
  type RecordActionStreamRequest,
  RecordActionStreamRequestSchema
} from "../../domain/idl/flyteidl2/workflow/internal_run_service_pb.js"
import { decodeSharedTask } from "../../domain/SharedTasks.js"
import { partAt } from "../../domain/WireFields.js"

/** The message without one field, and that field's bytes if it is there exactly once. */
const around = <Desc extends DescMessage>(desc: Desc, field: DescField, bytes: Uint8Array) => {
  const { rest, values } = partAt(field, bytes)
  const message = create(desc)
  for (const part of rest) mergeFromBinary(desc, message, part)
  return { message, value: values.length === 1 ? values[0] : undefined }
}

/** The request of `RecordAction`. */
export const recordFromBinary = (bytes: Uint8Array): RecordActionRequest => {
  const { message, value } = around(RecordActionRequestSchema, RecordActionRequestSchema.field.task, bytes)
  // Which of several specs counts, and how they merge, is the library's to say.
  if (value === undefined || message.spec.case !== undefined) return fromBinary(RecordActionRequestSchema, bytes)
  const base64 = Buffer.from(value.buffer, value.byteOffset, value.length).toString("base64")
  message.spec = { case: "task", value: decodeSharedTask(base64) }
  return message
}

/** A message of `RecordActionStream`. */
export const streamedRecordFromBinary = (bytes: Uint8Array): RecordActionStreamRequest => {
  const schema = RecordActionStreamRequestSchema
  const { message, value } = around(schema, schema.field.request, bytes)
  if (value === undefined) return fromBinary(schema, bytes)
  message.request = recordFromBinary(value)
  return message
}

/** A message of `RecordActionEventStream` whose event is still encoded. */
export interface StreamedEvent {
  readonly nonce: bigint
  readonly request: { readonly event: EncodedEvent }
}

/** A message of `RecordActionEventStream`. On the wire, its request is a list of one event. */
export const streamedEventFromBinary = (bytes: Uint8Array): RecordActionEventStreamRequest | StreamedEvent => {
  const schema = RecordActionEventStreamRequestSchema
  const { message, value } = around(schema, schema.field.request, bytes)
  const [event, another] = (value && encodedEvents(value)) ?? []
  return event && !another ? { nonce: message.nonce, request: { event } } : fromBinary(schema, bytes)
}
