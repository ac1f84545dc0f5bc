import { expect, it } from "@effect/vitest"
import { Effect, Fiber, Option, Stream } from "effect"
import { actionKey } from "../../src/domain/ActionId.js"
import { MemoryTables } from "../../src/layers/memory/MemoryTables.js"
import { Inbox } from "../../src/services/live/Inbox.js"
import { maxOpenStreams, RunQueries } from "../../src/services/RunQueries.js"
import { actionId, taskRecord } from "../support/Records.js"
import { pass, scenario } from "../support/Watching.js"

it.effect(
  "the first message about a run of 20,000 children has their complete counts",
  scenario(function* ({ runs }) {
    yield* runs.record(taskRecord(actionId()))
    for (let index = 0; index < 20_000; index++) {
      yield* runs.record(taskRecord(actionId(`n${index}`), { status: { phase: index % 4 ? "SUCCEEDED" : "RUNNING" } }))
    }
    const [root] = Option.getOrThrow(yield* Stream.runHead((yield* RunQueries).watchActions(actionId())))
    expect([root.action.id.name, root.descendants]).toEqual(["a0", { SUCCEEDED: 15_000, RUNNING: 5_000 }])
  })
)

it.effect(
  "a stream finds an end that nobody announced at its next poll, on the test clock",
  scenario(function* ({ runs }) {
    yield* runs.record(taskRecord(actionId(), { status: { phase: "RUNNING" } }))
    const last = yield* Effect.fork(Stream.runLast(runs.watch(actionId())))
    yield* pass()
    const tables = yield* MemoryTables
    const row = tables.actions.get(actionKey(actionId()))
    tables.actions.set(actionKey(row.id), {
      ...row,
      status: { ...row.status, phase: "SUCCEEDED" },
      revision: ++tables.commits
    })
    yield* pass("2 seconds")
    expect(Option.getOrThrow(yield* Fiber.join(last)).phase).toBe("SUCCEEDED")
  })
)

it.effect(
  "a stream past the limit is refused, until another closes",
  scenario(function* ({ runs }) {
    yield* runs.record(taskRecord(actionId()))
    const first = Stream.runHead(runs.watch(actionId()))
    const open = yield* Effect.replicateEffect(
      Effect.forkScoped(Stream.runDrain(runs.watch(actionId()))),
      maxOpenStreams
    )
    yield* pass()
    expect(yield* Effect.flip(first)).toMatchObject({ _tag: "RequestRefused", code: 8 })
    yield* Fiber.interrupt(open[0])
    expect(Option.getOrThrow(yield* first).phase).toBe("QUEUED")
  })
)

it.effect("a reader that falls too far behind gets an error, not a gap", () =>
  Effect.gen(function* () {
    const inbox = new Inbox(2)
    for (const key of ["a", "b", "a"]) inbox.put(key, key)
    expect(yield* Stream.runHead(inbox.batches(9))).toEqual(Option.some(["a", "b"]))
    for (const key of ["a", "b", "c"]) inbox.put(key, key)
    expect(yield* Effect.flip(Stream.runHead(inbox.batches(9)))).toMatchObject({ code: 8 })
  })
)
