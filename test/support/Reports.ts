import { FastCheck as fc } from "effect"
import { phases, presumedPrefix } from "../../src/domain/Phase.js"
import { epoch } from "./Records.js"

const time = fc.integer({ min: 0, max: 3 }).map((seconds) => epoch + seconds * 1000)

/** Any status report, from so few values that two often agree in a field. */
export const report = fc.record({
  phase: fc.constantFrom(...phases.slice(1)),
  attempts: fc.integer({ min: 0, max: 3 }),
  cacheStatus: fc.integer({ min: 0, max: 2 }),
  startedAt: time,
  endedAt: time,
  abortReason: fc.constantFrom(undefined, "by a user", `${presumedPrefix}gone`)
})
