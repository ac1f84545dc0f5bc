import { describe, expect, it } from "@effect/vitest"
import { FastCheck as fc } from "effect"
import { ActionPhaseSchema } from "../../src/domain/idl/flyteidl2/common/phase_pb.js"
import { advances, phases } from "../../src/domain/Phase.js"

const state = (text) => {
  const [phase, attempts] = text.split("@")
  return { phase: phase.replace("?", ""), attempts: Number(attempts), presumed: phase.endsWith("?") }
}

describe("the phase rule", () => {
  it("numbers the phases as Flyte's protocol does", () => {
    expect(phases.map((name, number) => [number, `ACTION_PHASE_${name}`])).toEqual(
      ActionPhaseSchema.values.map(({ name, number }) => [number, name])
    )
  })

  it.each([
    ["QUEUED@1", "RUNNING@1", true],
    ["RUNNING@1", "INITIALIZING@1", false],
    ["RUNNING@1", "PAUSED@1", true],
    ["PAUSED@1", "RUNNING@1", false],
    ["PAUSED@1", "SUCCEEDED@1", true],
    ["RUNNING@1", "RUNNING@1", false],
    ["RUNNING@1", "QUEUED@2", true],
    ["QUEUED@2", "RUNNING@1", false],
    ["QUEUED@2", "SUCCEEDED@1", false],
    ["QUEUED@2", "ABORTED@1", true],
    ["QUEUED@2", "RUNNING@0", true],
    ["RUNNING@0", "QUEUED@1", false],
    ["FAILED@1", "RUNNING@0", false],
    ["FAILED@1", "SUCCEEDED@1", false],
    ["FAILED@2", "ABORTED@1", false],
    ["FAILED@1", "QUEUED@2", true],
    ["TIMED_OUT@1", "RUNNING@2", true],
    ["SUCCEEDED@1", "RUNNING@2", false],
    ["SUCCEEDED@1", "ABORTED@1", false],
    ["ABORTED@1", "TIMED_OUT@1", false],
    ["RECOVERED@1", "FAILED@2", false],
    ["RUNNING@1", "UNSPECIFIED@2", false],
    ["RUNNING@3", "ABORTED?@0", true],
    ["FAILED@1", "ABORTED?@0", false],
    ["ABORTED?@3", "SUCCEEDED@1", true],
    ["ABORTED?@1", "ABORTED@1", true],
    ["ABORTED?@1", "RUNNING@2", false],
    ["ABORTED?@1", "ABORTED?@0", false]
  ])("%s then %s: %s", (stored, report, expected) => {
    expect(advances(state(stored), state(report))).toBe(expected)
  })

  it("ends a TaskAction's history in its last state, in whatever order and however often it is reported", () => {
    const live = ["QUEUED", "INITIALIZING", "RUNNING"]
    const history = fc
      .tuple(fc.integer({ min: 1, max: 3 }), fc.constantFrom("SUCCEEDED", "FAILED", "TIMED_OUT", "ABORTED"))
      .map(([attempts, end]) => [
        ...Array.from({ length: attempts }, (_, index) => live.map((phase) => ({ phase, attempts: index + 1 }))).flat(),
        { phase: end, attempts }
      ])
    const shuffled = history.chain((states) =>
      fc.tuple(
        fc.constant(states.at(-1)),
        fc.shuffledSubarray([...states, ...states], { minLength: states.length * 2 })
      )
    )
    fc.assert(
      fc.property(shuffled, ([last, reports]) => {
        expect(reports.reduce((stored, report) => (advances(stored, report) ? report : stored))).toEqual(last)
      }),
      { seed: 7257 }
    )
  })
})
