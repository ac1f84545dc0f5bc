import { expect, it } from "@effect/vitest"
import { ActionPhase } from "../../../src/domain/idl/flyteidl2/common/phase_pb.js"
import { timestampOf } from "../../../src/domain/Time.js"
import { RunTree } from "../../../src/layers/page/browser/RunTree.js"

const entry = (name, parent = "", phase = ActionPhase.RUNNING, start = 1000) => ({
  action: { id: { name }, metadata: { parent }, status: { phase, startTime: timestampOf(start) } },
  childrenPhaseCounts: {}
})

const outline = (tree, filter = {}) =>
  tree.rows({ text: "", phase: undefined, ...filter }).map(({ level, name }) => "-".repeat(level - 1) + name)

it("orders siblings by their start, whatever the order of arrival", () => {
  const entries = [entry("a0"), entry("z", "a0"), entry("z1", "z"), entry("b", "a0", ActionPhase.RUNNING, 2000)]
  for (const order of [entries, entries.toReversed()]) {
    const tree = new RunTree()
    for (const one of order) {
      tree.apply([one])
      outline(tree)
    }
    expect(outline(tree)).toEqual(["a0", "-z", "--z1", "-b"])
  }
})

it("shows each action once when parents form a cycle", () => {
  const tree = new RunTree()
  tree.apply([entry("a", "b"), entry("b", "a"), entry("self", "self")])
  expect(outline(tree)).toEqual(["b", "-a", "self"])
})

it("shows a chain of 50,000 actions", () => {
  const tree = new RunTree()
  tree.apply(Array.from({ length: 50_000 }, (_, n) => entry(`a${n}`, n === 0 ? "" : `a${n - 1}`)))
  expect(tree.rows({ text: "a49999", phase: undefined }).at(-1)).toMatchObject({ name: "a49999", level: 50_000 })
})

it("moves an action between phase filters, and counts it once however often it is sent", () => {
  const tree = new RunTree()
  const failed = { phase: ActionPhase.FAILED }
  tree.apply([entry("a0"), entry("b", "a0"), entry("c", "a0")])
  expect(outline(tree, failed)).toEqual([])
  tree.apply([entry("a0"), entry("b", "a0", ActionPhase.FAILED), entry("c", "a0")])
  expect(outline(tree, failed)).toEqual(["a0", "-b"])
  expect(tree.totals).toEqual({ [ActionPhase.RUNNING]: 2, [ActionPhase.FAILED]: 1 })
  expect(tree.open).toBe(2)
})
