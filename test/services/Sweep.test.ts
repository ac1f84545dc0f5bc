import { describe, expect, it } from "@effect/vitest"
import { Effect, Stream } from "effect"
import { loseRow } from "../../src/layers/memory/Faults.js"
import { actionId, epoch, taskRecord } from "../support/Records.js"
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

describe("a list that is overtaken", () => {
  const slowChecks = { runs: (runs) => ({ check: (ids) => Effect.delay(runs.check(ids), "1 second") }) }

  it.effect(
    "does not bring back an object whose deletion the watch has reported",
    scenario(function* ({ apply, remove, start, writes }) {
      yield* apply("a0", "RUNNING")
      const watcher = yield* start({}, slowChecks)
      yield* Effect.all([remove("a0"), pass("1 second")])
      expect(yield* writes("a0")).toEqual(["record ok"])
      expect(yield* watcher.status).toMatchObject({ tracked: 0, lastSweep: { conflicting: 0 } })
    })
  )

  it.effect(
    "keeps the page that it was checking when the watch's version expires",
    scenario(function* ({ apply, cluster, remove, row, start }) {
      yield* Effect.all([apply("a0", "SUCCEEDED"), start({}, slowChecks)])
      yield* Effect.all([remove("a0", silently), cluster.compact, cluster.disconnect, pass("10 seconds")])
      expect((yield* row("a0"))?.phase).toBe("SUCCEEDED")
    })
  )
})

describe("a check that fails once", () => {
  it.effect(
    "is repeated, and does not cause every TaskAction to be written again",
    scenario(function* ({ apply, faults, start, writes }) {
      yield* apply("a0", "SUCCEEDED")
      yield* (yield* start()).stop
      yield* Effect.all([faults.inject({ kind: "outage", times: 1 }), start(), pass("1 minute")])
      expect(yield* writes("a0")).toEqual(["record ok"])
    })
  )
})

describe("vanished actions", () => {
  it.effect(
    "gives a row that a restore set back the end that was seen, not a presumed one",
    scenario(function* ({ apply, remove, row, runs, start }) {
      yield* Effect.all([apply("a0", "SUCCEEDED", { endedAt: epoch + 7000 }), start(), loseRow(actionId())])
      yield* runs.record(taskRecord(actionId(), { status: { phase: "RUNNING", startedAt: epoch } }))
      yield* Effect.all([remove("a0", silently), pass("5 minutes")])
      expect(yield* row("a0")).toMatchObject({ phase: "SUCCEEDED", endedAt: epoch + 7000 })
    })
  )

  it.effect(
    "names a row that was lost and whose TaskAction is gone too",
    scenario(function* ({ apply, logs, remove, start }) {
      yield* Effect.all([
        apply("a0", "SUCCEEDED"),
        start(),
        loseRow(actionId()),
        remove("a0", silently),
        pass("5 minutes")
      ])
      expect(logs).toContainEqual(expect.objectContaining({ level: "WARN", action: "flytesnacks/development/run1/a0" }))
    })
  )

  it.effect(
    "replaces a presumed end that is still unreported with the true one from a watch that lags",
    scenario(function* ({ apply, faults, remove, row, start }) {
      const lagging = (real) => ({
        watch: (version) => Stream.tap(real.watch(version), () => Effect.sleep("6 minutes"))
      })
      yield* Effect.all([apply("a0", "RUNNING"), faults.inject({ kind: "outage", when: ({ id }) => id !== undefined })])
      yield* Effect.all([start({}, { cluster: lagging }), apply("a0", "SUCCEEDED"), remove("a0", silently)])
      yield* Effect.all([pass("6 minutes"), faults.clear, pass("5 seconds")])
      expect((yield* row("a0")).phase).toBe("SUCCEEDED")
    })
  )

  it.effect(
    "lets a finished object's end in when an older namesake's late write left the row in a later attempt",
    scenario(function* ({ apply, row, runs, start }) {
      yield* Effect.all([apply("a0", "RUNNING"), start()])
      yield* runs.update({ id: actionId(), status: { phase: "RUNNING", attempts: 3 } })
      yield* Effect.all([apply("a0", "SUCCEEDED"), pass("5 minutes")])
      expect((yield* row("a0")).phase).toBe("SUCCEEDED")
    })
  )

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
    "gives a row that was made again late the true end of a TaskAction that is gone",
    scenario(function* ({ apply, remove, row, runs, start }) {
      yield* Effect.all([apply("a0", "SUCCEEDED", { createdAt: 1000, endedAt: 2000 }), start(), pass("1 minute")])
      yield* Effect.all([
        loseRow(actionId()),
        runs.record(taskRecord(actionId())),
        remove("a0", silently),
        pass("5 minutes")
      ])
      expect(yield* row("a0")).toMatchObject({ phase: "SUCCEEDED", endedAt: 2000 })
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
