/** The recorder in memory, for tests. Everything here takes its time from `Clock`, so it runs under `TestClock`. */

/** Outages, rejections, lost replies and lost rows, and a log of the watcher's calls. */
export * as Faults from "./layers/memory/Faults.js"
/** A `Cluster` that the test fills, empties and disconnects. */
export * as MemoryCluster from "./layers/memory/MemoryCluster.js"
/** `ActionRepository` and `ActionReader` with no database. */
export * as MemoryRepository from "./layers/memory/MemoryRepository.js"
export { type MemoryRow, MemoryTables } from "./layers/memory/MemoryTables.js"
export {
  type ActionOptions,
  conditionAction,
  type ConditionOptions,
  taskAction,
  type TaskActionObject,
  type TaskActionPhase,
  type TaskOptions
} from "./layers/memory/TaskActionBuilder.js"
/** All of these and the real watcher, as one layer. */
export * as TestRecorder from "./layers/memory/TestRecorder.js"
