import { setImmediate } from "node:timers/promises"
import { describe, expect, it } from "@effect/vitest"
import { Array as Arr, Fiber } from "effect"
import { type Mutant, mutants } from "./Mutants.js"
import { addCounts, simulate } from "./Simulation.js"
import { checkers, consequences, faults } from "./World.js"

/** Runs seeds from 1 up. A seed is synchronous, so the test runner gets a turn before each. */
async function* runs(seeds: number, mutant?: Mutant) {
  for (let seed = 1; seed <= seeds; seed++) {
    await setImmediate()
    yield { seed, ...simulate(seed, { mutant }) }
  }
}

describe("the simulation", { timeout: 180_000 }, () => {
  it("keeps every promise over 300 seeds, in which every fault strikes and has its effect", async () => {
    const totals = new Map<string, number>()
    for await (const { counts, seed, violation } of runs(300)) {
      expect(violation, `npm run simulate -- --seed ${seed}`).toBeUndefined()
      addCounts(totals, counts)
    }
    expect([...faults, ...consequences].filter((name) => !totals.has(name))).toEqual([])
  })

  it("leaves no fiber behind, so that any number of seeds fit in memory", async () => {
    const before = Fiber.unsafeRoots(undefined).length
    for await (const { seed } of runs(30)) expect(Fiber.unsafeRoots(undefined).length, `seed ${seed}`).toBe(before)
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

describe("the checkers", { timeout: 180_000 }, () => {
  it.each(mutants.map((mutant) => [mutant.checker, mutant.name, mutant] as const))(
    "%s catches %s",
    async (checker, _, mutant) => {
      for await (const { seed, violation } of runs(1_000, mutant)) {
        if (violation?.checker !== checker || !mutant.says.test(violation.message)) continue
        return expect(simulate(seed).violation, "the same seed without the mutant").toBeUndefined()
      }
      expect.unreachable("no seed caught the mutant")
    }
  )

  it("each have a mutant", () => {
    expect(new Set(mutants.map(({ checker }) => checker))).toEqual(new Set(checkers))
  })
})
