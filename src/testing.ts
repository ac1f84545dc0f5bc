/** The recorder in memory, for tests. Everything here takes its time from `Clock`, so it runs under `TestClock`. */

export * as Faults from "./layers/memory/Faults.js"
export * as MemoryCluster from "./layers/memory/MemoryCluster.js"
export * as MemoryRepository from "./layers/memory/MemoryRepository.js"
export { type MemoryRow, MemoryTables } from "./layers/memory/MemoryTables.js"
export * from "./layers/memory/TaskActionBuilder.js"
export * as TestRecorder from "./layers/memory/TestRecorder.js"
