/** A fan-out repeats one task thousands of times. Its records share one message, which is decoded and encoded once. */
import { fromBinary, toBinary } from "@bufbuild/protobuf"
import { LRUCache } from "lru-cache"
import { TaskSpecSchema } from "./idl/flyteidl2/task/task_definition_pb.js"
import { type TaskAction, TaskActionSchema } from "./idl/flyteidl2/workflow/run_definition_pb.js"
import { type StoredSpec, storedSpec } from "./SpecDigest.js"
import { withField } from "./WireFields.js"

/** How many decoded tasks a cache holds, and how much base64 they may have come from. */
export const taskCacheLimits = { max: 2_500, maxSize: 4_000_000 } as const

/** A task is two levels inside a stream's message, whose own limit is 100. */
const recursionLimit = 98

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

const recent = new LRUCache<string, TaskAction>({
  ...taskCacheLimits,
  sizeCalculation: (_, base64) => base64.length + 1,
  memoMethod: (base64) => share(fromBinary(TaskActionSchema, Buffer.from(base64, "base64"), { recursionLimit }))
})

/** Decodes a task, or throws. The result is shared. */
export const decodeTask = (base64: string): TaskAction => recent.memo(base64)
