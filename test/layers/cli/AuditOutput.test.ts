import { expect, it } from "@effect/vitest"
import { Array as Arr } from "effect"
import { exitCodeOf, jsonLines, progressText, reportText } from "../../../src/layers/cli/AuditOutput.js"
import { actionId } from "../../support/Records.js"

const report = (rest = {}) => ({ examined: 30, inFlight: 0, findings: [], notices: [], ...rest })
const missing = (rest = {}, name = "a0") => ({ kind: "missing", id: actionId(name), ...rest })

it.each([
  { state: "agreement", given: {}, isRepair: false, code: 0 },
  { state: "a skipped object", given: { notices: [{ kind: "skipped" }] }, isRepair: false, code: 0 },
  { state: "a difference", given: { findings: [missing()] }, isRepair: false, code: 1 },
  { state: "a failed repair", given: { findings: [missing({ repaired: false })] }, isRepair: true, code: 1 },
  {
    state: "nothing left to mend",
    given: { findings: [missing({ repaired: true }), { kind: "conflicting" }] },
    isRepair: true,
    code: 0
  },
  { state: "an unreadable document", given: { notices: [{ kind: "unreadable" }] }, isRepair: true, code: 2 }
])("$state exits $code", ({ code, given, isRepair }) => {
  expect(exitCodeOf(report(given), isRepair)).toBe(code)
})

it("the table stays short, and shows a failed repair wherever it is", () => {
  const findings = [
    ...Arr.replicate(missing({ repaired: true }), 29),
    missing({ repaired: false, repairError: "disk full" })
  ]
  const text = reportText(report({ findings }), true)
  expect(text).toContain("not repaired: disk full")
  expect(text).toContain("... and 20 more")
  expect(text).toMatch(/missing row +30 +29/)
})

it("control characters reach no terminal, and survive in JSON", () => {
  const name = "a\x1b[2J\x9b"
  const given = report({ findings: [missing({}, name), missing()], notices: [{ kind: "skipped", message: name }] })
  const json = [...jsonLines(given)].join("")
  expect((reportText(given, false) + json).replaceAll("\n", "")).not.toMatch(/\p{Cc}/u)
  expect(JSON.parse(json)).toMatchObject({ ...given, counts: { missing: 2, orphaned: 0 } })
})

it("progress has a bar when the total is known", () => {
  expect(progressText(500, 0.5)).toBe("[###############---------------] 50%  500 TaskActions")
  expect(progressText(1, undefined)).toBe("1 TaskAction")
})
