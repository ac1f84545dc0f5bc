import { describe, expect, it } from "@effect/vitest"
import { Effect } from "effect"
import { loseRow } from "../../src/layers/memory/Faults.js"
import { actionId, taskRecord } from "../support/Records.js"
import { pass, scenario } from "../support/Watching.js"

const silently = { silently: true }
const presumed = { phase: "ABORTED", abortReason: expect.stringContaining("vanished") }

describe("the sweep", () => {
  it.effect(
    "mends a lost row and a missed change with no event at all, every five minutes",
    scenario(function* ({ apply, row, start }) {
      const watcher = yield* start()
      yield* Effect.all([apply("lost", "SUCCEEDED"), apply("missed", "RUNNING"), apply("fine", "RUNNING"), pass()])
      yield* Effect.all([loseRow(actionId("lost")), apply("missed", "FAILED", {}, silently), pass("299 seconds")])
      expect(yield* row("lost")).toBeUndefined()
      yield* pass("1 second")
      expect([(yield* row("lost")).phase, (yield* row("missed")).phase]).toEqual(["SUCCEEDED", "FAILED"])
      expect((yield* watcher.status).lastSweep).toMatchObject({
        examined: 3,
        missing: 1,
        behind: 1,
        conflicting: 0,
        vanished: 0
      })
    })
  )

  it.effect(
    "writes nothing when all agrees, and at a restart only notes the live actions",
    scenario(function* ({ apply, start, writes }) {
      yield* Effect.all([apply("a0", "RUNNING"), apply("done", "FAILED", { parent: undefined })])
      const first = yield* start()
      yield* Effect.all([pass("1 hour"), first.stop, start(), pass("1 hour")])
      expect([yield* writes("a0"), yield* writes("done")]).toEqual([["record ok", "update ok"], ["record ok"]])
    })
  )

  it.effect(
    "adds the error to a failed row that another writer left without one",
    scenario(function* ({ apply, row, runs, start }) {
      yield* runs.record(taskRecord(actionId(), { status: { phase: "FAILED" } }))
      yield* Effect.all([apply("a0", "FAILED", { error: "bad spec" }), start()])
      expect((yield* row("a0")).error.message).toBe("bad spec")
    })
  )

  it.effect(
    "counts a row that ended otherwise, and leaves it",
    scenario(function* ({ apply, row, runs, start }) {
      yield* runs.record(taskRecord(actionId(), { status: { phase: "ABORTED" } }))
      yield* apply("a0", "SUCCEEDED")
      const watcher = yield* start()
      expect([(yield* row("a0")).phase, (yield* watcher.status).lastSweep.conflicting]).toEqual(["ABORTED", 1])
    })
  )

  it.effect(
    "keeps what it listed while the run service was down, even if that is then deleted unseen",
    scenario(function* ({ apply, cluster, faults, remove, row, start }) {
      yield* Effect.all([apply("a0", "SUCCEEDED"), faults.inject({ kind: "outage" })])
      const watcher = yield* start()
      yield* Effect.all([remove("a0", silently), cluster.compact, pass("1 minute"), faults.clear, pass("10 seconds")])
      expect((yield* row("a0")).phase).toBe("SUCCEEDED")
      expect(yield* watcher.status).toMatchObject({ tracked: 0, lastSweep: { examined: 0 } })
    })
  )
})

describe("vanished actions", () => {
  it.effect(
    "closes a row whose TaskAction was deleted while no watcher ran, and no other",
    scenario(function* ({ apply, remove, row, runs, start }) {
      yield* Effect.all([apply("gone", "RUNNING"), apply("alive", "RUNNING"), apply("done", "SUCCEEDED")])
      yield* (yield* start()).stop
      yield* runs.record(taskRecord(actionId("unenqueued")))
      yield* runs.record(
        taskRecord(actionId("elsewhere"), { origin: { source: "other", name: "run1-elsewhere", uid: "u" } })
      )
      yield* Effect.all([remove("gone"), remove("done"), start()])
      expect(yield* row("gone")).toMatchObject(presumed)
      const others = yield* Effect.forEach(["alive", "done", "unenqueued", "elsewhere"], row)
      expect(others.map(({ phase }) => phase)).toEqual(["RUNNING", "SUCCEEDED", "QUEUED", "QUEUED"])
    })
  )

  it.effect(
    "covers a row that another writer made and this watcher only saw",
    scenario(function* ({ apply, remove, row, runs, start }) {
      yield* Effect.all([runs.record(taskRecord(actionId(), { status: { phase: "RUNNING" } })), apply("a0", "RUNNING")])
      yield* (yield* start()).stop
      yield* Effect.all([remove("a0"), start()])
      expect(yield* row("a0")).toMatchObject(presumed)
    })
  )

  it.effect(
    "closes what was deleted in a gap of the watch, and keeps a finished row as it is",
    scenario(function* ({ apply, cluster, remove, row, start }) {
      const watcher = yield* start()
      yield* Effect.all([apply("live", "RUNNING"), apply("done", "SUCCEEDED"), pass(), cluster.setAvailable(false)])
      const before = yield* row("done")
      yield* Effect.all([remove("live"), remove("done"), cluster.compact, pass("1 minute")])
      expect((yield* row("live")).phase).toBe("RUNNING")
      yield* Effect.all([cluster.setAvailable(true), pass("5 seconds")])
      expect([yield* row("live"), yield* row("done")]).toMatchObject([presumed, before])
      expect((yield* watcher.status).tracked).toBe(0)
    })
  )

  it.effect(
    "yields to the true end that another replica reports later",
    scenario(function* ({ apply, remove, row, runs, start }) {
      yield* Effect.all([apply("a0", "RUNNING"), start(), remove("a0", silently), pass("5 minutes")])
      expect(yield* row("a0")).toMatchObject(presumed)
      yield* runs.update({ id: actionId(), status: { phase: "SUCCEEDED", attempts: 1 } })
      expect((yield* row("a0")).phase).toBe("SUCCEEDED")
    })
  )

  it.effect(
    "leaves the row to a new object of the same name, whose end gets in even from an earlier attempt",
    scenario(function* ({ apply, remove, row, start }) {
      yield* apply("a0", "RUNNING", { attempts: 3 })
      yield* (yield* start()).stop
      yield* Effect.all([remove("a0"), apply("a0", "RUNNING"), start()])
      expect((yield* row("a0")).phase).toBe("RUNNING")
      yield* Effect.all([apply("a0", "SUCCEEDED"), pass("5 minutes")])
      expect((yield* row("a0")).phase).toBe("SUCCEEDED")
    })
  )
})
