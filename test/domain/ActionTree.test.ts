import { it, expect } from "@effect/vitest"
import { FastCheck as fc } from "effect"
import { ActionTree } from "../../src/domain/ActionTree.js"
import { actionId } from "../support/Records.js"

const action = (n, parent, phase) => ({ id: actionId(`n${n}`), parent: `n${parent}`, phase })
const batches = fc.array(fc.array(fc.tuple(fc.integer({ min: 1, max: 15 }), fc.constantFrom("RUNNING", "FAILED"))))

it.prop(
  "counts and shows what a recount would, in any order of arrival",
  [batches],
  ([batches]) => {
    const tree = new ActionTree({ phases: ["FAILED"], name: "" })
    const phases = new Map()
    const shown = new Map()
    for (const batch of batches) {
      for (const [n, phase] of batch) phases.set(n, phase)
      for (const name of tree.apply(batch.map(([n, phase]) => action(n, n >> 1, phase))))
        shown.set(name, tree.entry(name))
    }
    const failures = (n) => (phases.has(n) ? Number(phases.get(n) === "FAILED") + below(n) : 0)
    const below = (n) => failures(2 * n) + failures(2 * n + 1)
    for (const n of phases.keys()) {
      expect(shown.get(`n${n}`)?.meetsFilter ?? false).toBe(failures(n) > 0)
      expect(shown.get(`n${n}`)?.descendants.FAILED ?? 0).toBe(below(n))
    }
  },
  { fastCheck: { seed: 1 } }
)

it("takes a chain of 20,000 whose ends are each other's parents", () => {
  const tree = new ActionTree({ phases: [], name: "" })
  const names = tree.apply(Array.from({ length: 20_000 }, (_, n) => action(n, (n + 1) % 20_000, "RUNNING")))
  expect(names).toHaveLength(20_000)
  expect(tree.entry(names[0]).descendants).toEqual({ RUNNING: 19_999 })
})
