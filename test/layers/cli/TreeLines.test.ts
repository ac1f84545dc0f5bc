import { describe, expect, it } from "@effect/vitest"
import { treeLines } from "../../../src/layers/cli/TreeLines.js"
import { actionId } from "../../support/Records.js"

const action = (name, parent, phase = "SUCCEEDED", rest = {}) => ({
  id: actionId(name),
  parent,
  phase,
  attempts: 1,
  functionName: "f",
  startedAt: 0,
  endedAt: phase === "RUNNING" ? undefined : 2000,
  ...rest
})
const root = action("a0", undefined, "RUNNING")
const draw = (actions) => treeLines(new Map(actions.map((one) => [one.id.name, one])), 65_000)
const many = (count, make) => Array.from({ length: count }, (_, index) => make(index))

describe("a run's tree as lines", () => {
  it("has each action under its parent, and a lost parent's children too", () => {
    const failed = action("c", "b", "FAILED", { error: "bad\u001b[2J\nworse", attempts: 2 })
    expect(draw([failed, action("d", "a0"), action("b", "a0"), action("e", "lost"), root])).toEqual([
      "a0  f  RUNNING  1m05s",
      "├─ b  f  SUCCEEDED  2s",
      "│  └─ c  f  FAILED  2s, attempt 2",
      "│       bad\\u001b[2J",
      "│       worse",
      "└─ d  f  SUCCEEDED  2s",
      "lost  (not recorded)",
      "└─ e  f  SUCCEEDED  2s",
      "",
      "5 actions: 1 running, 3 succeeded, 1 failed"
    ])
  })

  it("counts most of a fan-out, but shows what is live and every failure, however deep", () => {
    const failures = many(30, (n) => action(`deep${n}`, `n${4000 + n}`, "TIMED_OUT", { error: "too slow" }))
    const lines = draw([
      root,
      ...many(5000, (n) => action(`n${n}`, "a0", n === 999 ? "RUNNING" : "SUCCEEDED")),
      ...failures
    ])
    expect(lines.filter((line) => line.endsWith("too slow"))).toHaveLength(30)
    expect(lines).toContain("├─ n999  f  RUNNING  1m05s")
    expect(lines.at(-3)).toBe("└─ … 4,965 more: 4,965 succeeded")
  })

  it("keeps both ends of a long error", () => {
    const error = many(50, (n) => `line ${n}`).join("\n")
    const lines = draw([action("a0", undefined, "FAILED", { error })]).slice(1, -2)
    expect(lines.join(",")).toBe("  line 0,  line 1,  … 44 more lines,  line 46,  line 47,  line 48,  line 49")
  })

  it("shows each action once in a very deep chain, and in a cycle of parents", () => {
    const chain = many(20_000, (n) => action(`n${n}`, n === 0 ? "a0" : `n${n - 1}`))
    expect(draw([root, ...chain, action("x", "y"), action("y", "x")])).toHaveLength(20_003 + 2)
  })
})
