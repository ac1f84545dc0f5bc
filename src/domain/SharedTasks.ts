/** A fan-out repeats one task thousands of times. Its records share one message, which is decoded and encoded once. */
import { fromBinary, toBinary } from "@bufbuild/protobuf"
import { LRUCache } from "lru-cache"
import { decodedBytes } from "./Density.js"
import { TaskSpecSchema } from "./idl/flyteidl2/task/task_definition_pb.js"
import { type TaskAction, TaskActionSchema } from "./idl/flyteidl2/workflow/run_definition_pb.js"
import { type StoredSpec, storedSpec } from "./SpecDigest.js"
import { withField } from "./WireFields.js"

/** A task is one level inside a request, and inside its column, whose limit is 100. */
const recursionLimit = 99

/** What the tables hold of a task. */
interface EncodedTask {
  /** The `TaskAction` message. */
  readonly bytes: Uint8Array
  readonly spec: StoredSpec | undefined
}

/** Any other task may have been changed since it was last seen. */
const shared = new WeakMap<TaskAction, { encoded?: EncodedTask }>()

/** Marks a task that nobody will change. */
export const share = (task: TaskAction): TaskAction => {
  shared.set(task, {})
  return task
}

const encode = (task: TaskAction): EncodedTask => {
  const rest = toBinary(TaskActionSchema, { ...task, spec: undefined })
  const spec = task.spec && storedSpec(TaskSpecSchema, task.spec)
  return { bytes: spec ? withField(rest, TaskActionSchema.field.spec, spec.bytes) : rest, spec }
}

/** Encodes a task; a shared one, only once. */
export const encodeTask = (task: TaskAction): EncodedTask => {
  const known = shared.get(task)
  return known ? (known.encoded ??= encode(task)) : encode(task)
}

const recent = new LRUCache<string, TaskAction>({ max: 2_500, maxSize: 16 * 1024 * 1024 })

/** Decodes a task, or throws. The result is shared, so it must reach no code that might change it. */
export const decodeSharedTask = (base64: string): TaskAction => {
  const known = recent.get(base64)
  if (known) return known
  const bytes = Buffer.from(base64, "base64")
  const task = share(fromBinary(TaskActionSchema, bytes, { recursionLimit }))
  // Beside the message there are its key and its two encodings.
  recent.set(base64, task, { size: decodedBytes(TaskActionSchema, bytes) + 3 * base64.length + 1 })
  return task
}
