import { expect, it } from "@effect/vitest"
import { Effect, Exit, FastCheck as fc } from "effect"
import { rowChange } from "../../src/domain/RowEncoding.js"
import { applyChange, initialStatus, supersedes } from "../../src/domain/RowStatus.js"
import { coalescing } from "../../src/services/Coalescing.js"
import { actionId, epoch } from "../support/Records.js"
import { report } from "../support/Reports.js"

const change = (status, name = "a0", origin?) => rowChange({ id: actionId(name), status, origin }, epoch)
const apply = (row, next) => applyChange(row, next, false) ?? row

it("a change that supersedes another leaves any row as the two would", () => {
  const changes = fc
    .sample(fc.tuple(report, fc.boolean()), { seed: 7257, numRuns: 300 })
    .map(([status, hasStart]) => change({ ...status, startedAt: hasStart ? status.startedAt : undefined }))
  const pairs = changes.flatMap((later) =>
    changes.filter((earlier) => supersedes(later, earlier)).map((earlier) => ({ earlier, later }))
  )
  // Flyte may store a first attempt as 0, and may move a row on that still has a presumed abort's reason.
  const rows = changes
    .slice(0, 100)
    .map((first) => initialStatus(first, epoch))
    .flatMap((row) => [row, { ...row, attempts: 0 }, { ...row, phase: "QUEUED", endedAt: undefined }])
  const differing = pairs.filter(({ earlier, later }) =>
    rows.some((row) => JSON.stringify(apply(apply(row, earlier), later)) !== JSON.stringify(apply(row, later)))
  )
  expect(pairs.length).toBeGreaterThan(1_000)
  expect(differing.slice(0, 1)).toEqual([])
})

it.effect("writes only the changes that matter, in order, and answers each", () =>
  Effect.gen(function* () {
    const origin = { source: "cluster", name: "object", uid: "1" }
    const changes = [
      change({ phase: "INITIALIZING" }),
      change({ phase: "RUNNING" }, "noted", origin),
      change({ phase: "RUNNING" }),
      change({ phase: "SUCCEEDED" }, "noted"),
      change({ phase: "FAILED" }),
      change({ phase: "SUCCEEDED" })
    ]
    const label = ({ id, phase }) => `${id.name} ${phase}`
    const written = []
    const update = (needed) => Effect.sync(() => needed.map((each) => Exit.succeed(written.push(label(each)))))
    const outcomes = yield* Effect.flatMap(coalescing(update)(changes), Effect.all)
    expect(written).toEqual(["a0 FAILED", "noted RUNNING", "noted SUCCEEDED", "a0 SUCCEEDED"])
    expect(outcomes).toEqual([1, 2, 1, 3, 1, 4])
  })
)
