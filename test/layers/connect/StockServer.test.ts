import { expect, it } from "@effect/vitest"
import { Effect, Fiber, Stream } from "effect"
import { actionKey } from "../../../src/domain/ActionId.js"
import { presumedPrefix } from "../../../src/domain/Phase.js"
import * as ConnectClient from "../../../src/layers/connect/ConnectClient.js"
import * as StockFlyte from "../../support/StockFlyte.js"
import * as Records from "../../support/Records.js"

const id = Records.actionId()
const record = Records.taskRecord(id)
const error = { message: "out of memory", kind: "USER" }

/** A client that has made no call yet, and a stand-in that holds this row. */
const setUp = (row?) =>
  Effect.gen(function* () {
    const flyte = yield* StockFlyte.start
    if (row) flyte.rows.set(actionKey(id), { cacheStatus: 0, ...row })
    const runs = yield* ConnectClient.make({ url: flyte.url })
    return { flyte, runs, update: (status) => runs.update({ id, status }), row: () => flyte.rows.get(actionKey(id)) }
  })

it.scopedLive("follows a record with its status and its error", () =>
  Effect.gen(function* () {
    const { runs } = yield* setUp()
    yield* runs.record({ ...record, status: { phase: "FAILED", attempts: 2, error } })
    expect(yield* runs.get(id)).toMatchObject({ phase: "FAILED", attempts: 2, error })
  })
)

it.scopedLive.each([
  [
    "a promotion keeps attempts and cache status",
    { phase: 1, attempts: 3, cacheStatus: 1 },
    { phase: "RUNNING" },
    { phase: 4, attempts: 3, cacheStatus: 1 }
  ],
  ["a promotion does not reopen a failure", { phase: 6, attempts: 1 }, { phase: "RUNNING" }, { phase: 6, attempts: 1 }],
  ["a success is not overwritten", { phase: 5, attempts: 1 }, { phase: "ABORTED" }, { phase: 5, attempts: 1 }],
  [
    "a retry of a running action counts its attempt",
    { phase: 4, attempts: 1 },
    { phase: "QUEUED", attempts: 2 },
    { phase: 4, attempts: 2 }
  ],
  ["a retry reopens a failure", { phase: 6, attempts: 1 }, { phase: "QUEUED", attempts: 2 }, { phase: 1, attempts: 2 }],
  [
    "a late abort keeps the later attempt",
    { phase: 4, attempts: 3 },
    { phase: "ABORTED", attempts: 1 },
    { phase: 7, attempts: 3 }
  ],
  ["a paused action can end", { phase: 9, attempts: 0 }, { phase: "SUCCEEDED" }, { phase: 5, attempts: 0 }],
  [
    "a success that lost to an abort is settled",
    { phase: 7, attempts: 1 },
    { phase: "SUCCEEDED" },
    { phase: 7, attempts: 1 }
  ]
])("from the first update on, %s", ([, before, status, after]) =>
  Effect.gen(function* () {
    const { row, update } = yield* setUp(before)
    yield* update(status)
    expect(row()).toMatchObject(after)
  })
)

it.scopedLive("tells a missing row from a database that cannot be read", () =>
  Effect.gen(function* () {
    const { flyte, runs, update } = yield* setUp()
    expect((yield* Effect.flip(update({ phase: "RUNNING" })))._tag).toBe("ActionNotFound")
    expect((yield* Effect.flip(Stream.runDrain(runs.watch(id))))._tag).toBe("ActionNotFound")
    flyte.faults.readsFail = true
    expect((yield* Effect.flip(Stream.runDrain(runs.watch(id))))._tag).toBe("VerificationFailed")
    expect((yield* Effect.flip(update({ phase: "RUNNING" })))._tag).toBe("VerificationFailed")
    expect((yield* Effect.flip(runs.check([id])))._tag).toBe("VerificationFailed")
    expect(yield* Effect.flip(runs.record({ ...record, status: { phase: "RUNNING" } }))).toMatchObject({
      _tag: "RecordRejected",
      code: 13
    })
  })
)

it.scopedLive("does not count an end as stored if the row vanished under the update", () =>
  Effect.gen(function* () {
    const { flyte, update } = yield* setUp({ phase: 4, attempts: 1 })
    flyte.faults.beforeUpdate = async () => flyte.rows.clear()
    expect((yield* Effect.flip(update({ phase: "SUCCEEDED" })))._tag).toBe("ActionNotFound")
  })
)

it.scopedLive("does not count an end as stored if the server refused it in silence", () =>
  Effect.gen(function* () {
    const { update } = yield* setUp({ phase: 7, attempts: 1, abortReason: `${presumedPrefix}gone` })
    expect((yield* Effect.flip(update({ phase: "SUCCEEDED" }))).message).toContain("but the row is ABORTED")
    yield* update({ phase: "ABORTED" })
  })
)

it.scopedLive("never sends a presumed abort, and offers no open rows to presume about", () =>
  Effect.gen(function* () {
    const { row, runs, update } = yield* setUp({ phase: 4, attempts: 1 })
    const refusal = yield* Effect.flip(update({ phase: "ABORTED", abortReason: `${presumedPrefix}gone` }))
    expect(refusal._tag).toBe("RequestRefused")
    expect(row().phase).toBe(4)
    expect(yield* runs.listOpen("cluster/flyte")).toEqual([])
  })
)

it.scopedLive("explains, once, a failure that Flyte's watcher stored without its error", () =>
  Effect.gen(function* () {
    const { flyte, runs, update } = yield* setUp({ phase: 6, attempts: 0 })
    expect(yield* runs.check([{ ...id, name: "absent" }, id])).toEqual([
      undefined,
      { phase: "FAILED", attempts: 0, presumed: false, explained: false }
    ])
    yield* update({ phase: "FAILED", error })
    yield* update({ phase: "FAILED", error })
    expect(flyte.events).toHaveLength(1)
    expect((yield* runs.get(id)).error).toEqual(error)
    expect(yield* runs.check([id])).toMatchObject([{ explained: true }])
  })
)

it.scopedLive("keeps a slow promotion from reopening a failure that is reported meanwhile", () =>
  Effect.gen(function* () {
    const { flyte, row, update } = yield* setUp({ phase: 1, attempts: 1 })
    const promoting = yield* Effect.makeLatch()
    flyte.faults.beforeUpdate = ({ status }) =>
      Effect.runPromise(status.phase === 4 ? Effect.zipRight(promoting.open, Effect.sleep("200 millis")) : Effect.void)
    const promotion = yield* Effect.fork(update({ phase: "RUNNING" }))
    yield* promoting.await
    yield* update({ phase: "FAILED", attempts: 1 })
    yield* Fiber.join(promotion)
    expect(row().phase).toBe(6)
  })
)
