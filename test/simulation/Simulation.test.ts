import { describe, expect, it } from "@effect/vitest"
import { Array as Arr } from "effect"
import { mutants } from "./Mutants.js"
import { addCounts, simulate } from "./Simulation.js"
import { checkers, consequences, faults } from "./World.js"

describe("the simulation", () => {
  it("keeps every promise over 300 seeds, in which every fault strikes and has its effect", () => {
    const totals = new Map<string, number>()
    const failures = Arr.range(1, 300).flatMap((seed) => {
      const { counts, violation } = simulate(seed)
      addCounts(totals, counts)
      return violation ? [{ seed, ...violation }] : []
    })
    expect(failures).toEqual([])
    expect([...faults, ...consequences].filter((name) => !totals.has(name))).toEqual([])
  })

  it("gives the same trace for the same seed, and another for another", () => {
    const traces = () => Arr.range(1, 15).map((seed) => simulate(seed, { trace: true }).trace.join("\n"))
    const first = traces()
    expect(traces()).toEqual(first)
    expect(new Set(first).size).toBe(first.length)
  })

  it("runs a seed the same way with and without its trace", () => {
    for (const seed of Arr.range(1, 10)) expect(simulate(seed, { trace: true }).counts).toEqual(simulate(seed).counts)
  })
})

describe("the checkers", () => {
  it.each(mutants)("$checker catches $name", (mutant) => {
    const isCaught = Arr.range(1, 400).some((seed) => {
      const { violation } = simulate(seed, { mutant })
      return violation?.checker === mutant.checker && mutant.says.test(violation.message) && !simulate(seed).violation
    })
    expect(isCaught).toBe(true)
  })

  it("each have a mutant", () => {
    expect(new Set(mutants.map(({ checker }) => checker))).toEqual(new Set(checkers))
  })
})
