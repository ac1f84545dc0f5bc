import { describe, expect, it } from "@effect/vitest"
import { Effect } from "effect"
import { loseRow } from "../../src/layers/memory/Faults.js"
import { conditionAction, taskAction } from "../../src/layers/memory/TaskActionBuilder.js"
import { actionId, epoch } from "../support/Records.js"
import { dyingOnce, pass, scenario } from "../support/Watching.js"

const names = (count) => Array.from({ length: count }, (_, index) => `n${index}`)
const isWrite = ({ method }) => method === "record" || method === "update"
const receipt = "flyte-recorder/recorded"

describe("reporting", () => {
  it.effect(
    "first sight is one record with the status, and a later change is one update",
    scenario(function* ({ apply, row, start, writes }) {
      yield* start()
      yield* apply("a0")
      yield* pass()
      expect((yield* row("a0")).phase).toBe("QUEUED")
      yield* apply("a0", "QUEUED")
      yield* pass()
      expect(yield* writes("a0")).toEqual(["record ok"])
      yield* apply("a0", "SUCCEEDED", { endedAt: epoch + 7000 })
      yield* pass("1 hour")
      expect(yield* row("a0")).toMatchObject({ phase: "SUCCEEDED", startedAt: epoch, endedAt: epoch + 7000 })
      expect(yield* writes("a0")).toEqual(["record ok", "update ok"])
    })
  )

  it.effect(
    "a signalled condition and a failure with no event keep their value and error",
    scenario(function* ({ apply, cluster, row, start }) {
      yield* start()
      yield* cluster.apply(conditionAction({ signal: 42n, signalledBy: "ada" }))
      yield* apply("bad", "FAILED", { error: "no such plugin", attempts: 2 })
      yield* pass()
      const { output, principal } = yield* row("approval")
      expect([output.value.value.value.value.value.value, principal.principal.value.id.subject]).toEqual([42n, "ada"])
      expect(yield* row("bad")).toMatchObject({ attempts: 2, error: { message: "no such plugin", kind: "USER" } })
    })
  )

  it.effect(
    "an unreadable object or spec is logged, and keeps nothing else out",
    scenario(function* ({ apply, cluster, logs, row, start }) {
      const broken = taskAction({ name: "broken", phase: "RUNNING" })
      yield* cluster.apply({ metadata: { name: "nameless" }, spec: 7 })
      yield* cluster.apply({ ...broken, spec: { ...broken.spec, taskTemplate: "////", group: 5 } })
      yield* apply("a0", "RUNNING")
      yield* start()
      expect(yield* row("broken")).toMatchObject({ phase: "RUNNING", taskType: "python" })
      expect((yield* row("a0")).phase).toBe("RUNNING")
      expect(
        logs
          .filter(({ level }) => level === "WARN")
          .map(({ error }) => error)
          .sort()
      ).toEqual(["UnreadableField", "UnreadableSpec", "UnreadableTaskAction"])
    })
  )

  it.effect(
    "a deleted TaskAction is ABORTED if it had not finished, and is then forgotten",
    scenario(function* ({ apply, remove, row, start }) {
      const watcher = yield* start()
      yield* Effect.all([
        apply("live", "RUNNING"),
        apply("done", "SUCCEEDED"),
        pass(),
        remove("live"),
        remove("done"),
        pass()
      ])
      expect([(yield* row("live")).phase, (yield* row("done")).phase]).toEqual(["ABORTED", "SUCCEEDED"])
      expect(yield* watcher.status).toMatchObject({ tracked: 0, unreported: 0 })
    })
  )
})

describe("self-heal", () => {
  it.effect(
    "a lost row is recorded again, once, after ActionNotFound",
    scenario(function* ({ apply, row, start, writes }) {
      yield* Effect.all([
        start(),
        apply("a0", "RUNNING"),
        pass(),
        loseRow(actionId()),
        apply("a0", "SUCCEEDED"),
        pass()
      ])
      expect(yield* writes("a0")).toEqual(["record ok", "update ActionNotFound", "record ok"])
      expect(yield* row("a0")).toMatchObject({ phase: "SUCCEEDED", shortName: "main", spec: { case: "task" } })
    })
  )

  it.effect(
    "a lost row of a finished action comes back when its TaskAction is deleted",
    scenario(function* ({ apply, remove, row, start }) {
      yield* Effect.all([start(), apply("a0", "SUCCEEDED"), pass(), loseRow(actionId()), remove("a0"), pass()])
      expect((yield* row("a0")).phase).toBe("SUCCEEDED")
    })
  )

  it.effect(
    "a database error during an update causes no record, and leaves no receipt",
    scenario(function* ({ apply, faults, labels, row, start, writes }) {
      yield* Effect.all([
        start({ receipt: "own" }),
        apply("a0", "RUNNING"),
        pass(),
        faults.inject({ kind: "rejection" })
      ])
      yield* Effect.all([apply("a0", "SUCCEEDED"), pass("1 minute")])
      expect(new Set((yield* writes("a0")).slice(1))).toEqual(new Set(["update VerificationFailed"]))
      expect(yield* labels("a0")).not.toHaveProperty([receipt])
      yield* Effect.all([faults.clear, pass("5 seconds")])
      expect((yield* row("a0")).phase).toBe("SUCCEEDED")
      expect(yield* labels("a0")).toHaveProperty([receipt], "true")
    })
  )

  it.effect(
    "a rejected record is logged, is not counted as recorded, and is tried again",
    scenario(function* ({ apply, faults, logs, start, writes }) {
      const watcher = yield* start()
      yield* Effect.all([
        faults.inject({ kind: "rejection", times: 2 }),
        apply("a0", "RUNNING"),
        pass(),
        apply("a0", "SUCCEEDED"),
        pass()
      ])
      expect((yield* watcher.status).unreported).toBe(1)
      yield* pass("1 second")
      expect(yield* writes("a0")).toEqual(["record RecordRejected", "record RecordRejected", "record ok"])
      expect(logs).toContainEqual(
        expect.objectContaining({ error: "RecordRejected", action: "flytesnacks/development/run1/a0" })
      )
    })
  )

  it.effect(
    "a lost reply leads to a harmless repeat",
    scenario(function* ({ apply, faults, row, start, writes }) {
      yield* Effect.all([
        start(),
        faults.inject({ kind: "lost reply", times: 1 }),
        apply("a0", "RUNNING"),
        pass("1 second")
      ])
      expect(yield* writes("a0")).toEqual(["record Unavailable", "record ok"])
      expect((yield* row("a0")).phase).toBe("RUNNING")
    })
  )
})

describe("retries", () => {
  it.effect(
    "a transient failure is tried after 100 ms, 500 ms and 2 s, and then for ever",
    scenario(function* ({ apply, faults, start }) {
      yield* Effect.all([
        start({ sweepInterval: "1 day" }),
        faults.inject({ kind: "outage" }),
        apply("a0", "RUNNING"),
        pass("10 minutes")
      ])
      const times = (yield* faults.calls).filter(isWrite).map(({ startedAt }) => startedAt)
      expect(times.slice(0, 4)).toEqual([0, 100, 600, 2600])
      expect(times.at(-1)).toBeGreaterThan(595_000)
    })
  )

  it.effect(
    "actions that keep failing do not delay the others on their shard",
    scenario(function* ({ apply, faults, row, start }) {
      yield* start({ shards: 1 })
      yield* faults.inject({ kind: "outage", when: ({ id }) => id?.name.startsWith("n") })
      yield* Effect.forEach(names(100), (name) => apply(name, "RUNNING"))
      yield* Effect.all([pass(), apply("healthy", "SUCCEEDED"), pass()])
      expect((yield* row("healthy")).phase).toBe("SUCCEEDED")
    })
  )

  it.effect(
    "an outage is probed gently, logged once, and drained within seconds of its end",
    scenario(function* ({ apply, faults, logs, start }) {
      const watcher = yield* start()
      yield* faults.inject({ kind: "outage" })
      yield* Effect.forEach(names(1000), (name) => apply(name, "SUCCEEDED"))
      yield* pass("55 seconds")
      expect((yield* faults.calls).length).toBeLessThan(1400)
      expect(yield* watcher.status).toMatchObject({ unreported: 1000, oldestUnreportedMs: 55_000 })
      yield* Effect.all([faults.clear, pass("4 seconds")])
      expect((yield* watcher.status).unreported).toBe(0)
      expect(logs.filter(({ component }) => component === "reporter").map(({ level }) => level)).toEqual([
        "WARN",
        "INFO"
      ])
    })
  )

  it.effect(
    "TaskActions that are created and deleted during an outage each get their row",
    scenario(function* ({ apply, faults, remove, row, start }) {
      yield* Effect.all([start(), faults.inject({ kind: "outage" }), apply("a0", "RUNNING")])
      yield* Effect.forEach(names(50), (name, index) => apply(name, index % 2 ? "SUCCEEDED" : "RUNNING"))
      yield* Effect.forEach(["a0", ...names(50)], (name) => remove(name))
      yield* Effect.all([pass("1 minute"), faults.clear, pass("4 seconds")])
      const rows = yield* Effect.forEach(names(50), row)
      expect(rows.map(({ phase, spec }) => [phase, spec.case])).toEqual(
        names(50).map((_, index) => [index % 2 ? "SUCCEEDED" : "ABORTED", "task"])
      )
    })
  )

  it.effect(
    "stopping makes a last try at what is unreported",
    scenario(function* ({ apply, faults, remove, row, start }) {
      const watcher = yield* start()
      yield* Effect.all([
        faults.inject({ kind: "rejection" }),
        apply("a0", "SUCCEEDED"),
        remove("a0"),
        pass(),
        faults.clear,
        watcher.stop
      ])
      expect((yield* row("a0")).phase).toBe("SUCCEEDED")
    })
  )
})

describe("a defect", () => {
  it.effect(
    "in a sweep does not move the watch past a deletion",
    scenario(function* ({ apply, remove, row, start }) {
      yield* apply("a0", "RUNNING")
      yield* start({}, { runs: (runs) => ({ listOpen: dyingOnce(runs.listOpen) }) })
      yield* Effect.all([apply("a0", "SUCCEEDED"), remove("a0"), pass("1 minute")])
      expect((yield* row("a0")).phase).toBe("SUCCEEDED")
    })
  )

  it.effect(
    "in a promotion is logged, and the promotion is tried again",
    scenario(function* ({ apply, logs, row, start }) {
      yield* start({}, { runs: (runs) => ({ update: dyingOnce(runs.update) }) })
      yield* Effect.all([apply("a0", "QUEUED"), pass(), apply("n1", "QUEUED"), pass("5 seconds")])
      expect((yield* row("a0")).phase).toBe("RUNNING")
      expect(logs).toContainEqual(expect.objectContaining({ component: "promotion", error: "Defect" }))
    })
  )

  it.effect(
    "in a receipt does not stop the receipts",
    scenario(function* ({ apply, labels, start }) {
      yield* start({ receipt: "own" }, { cluster: (cluster) => ({ label: dyingOnce(cluster.label) }) })
      yield* Effect.all([apply("a0", "SUCCEEDED"), pass("5 seconds")])
      expect(yield* labels("a0")).toHaveProperty([receipt], "true")
    })
  )
})

describe("promotion", () => {
  it.effect(
    "a child sets its live parent to RUNNING and keeps the parent's attempts and cache status",
    scenario(function* ({ apply, row, start }) {
      yield* Effect.all([
        start(),
        apply("a0", "QUEUED", { attempts: 2, cacheStatus: 1 }),
        pass(),
        apply("n1", "QUEUED"),
        pass()
      ])
      expect(yield* row("a0")).toMatchObject({ phase: "RUNNING", attempts: 2, cacheStatus: 1 })
    })
  )

  it.effect(
    "a late child does not reopen a failed parent",
    scenario(function* ({ apply, row, start }) {
      yield* Effect.all([start(), apply("a0", "FAILED"), pass(), apply("n1", "QUEUED"), pass()])
      expect((yield* row("a0")).phase).toBe("FAILED")
    })
  )

  it.effect(
    "a missing parent costs the child nothing, and is promoted when it comes",
    scenario(function* ({ apply, row, start, writes }) {
      yield* Effect.all([start(), apply("n1", "RUNNING"), pass("1 minute")])
      expect([yield* writes("n1"), yield* writes("a0")]).toEqual([["record ok"], ["update ActionNotFound"]])
      yield* Effect.all([apply("a0", "QUEUED"), pass()])
      expect((yield* row("a0")).phase).toBe("RUNNING")
    })
  )
})

describe("receipts", () => {
  it.effect.each([
    { mode: "none", added: [] },
    { mode: "own", added: [receipt, "flyte-recorder/recorded-uid"] },
    { mode: "flyte", added: ["flyte.org/terminal-status-recorded"] }
  ])("$mode labels a finished TaskAction with $added, and no live one", ({ added, mode }) =>
    scenario(function* ({ apply, labels, start }) {
      yield* Effect.all([start({ receipt: mode }), apply("a0", "RUNNING"), apply("done", "SUCCEEDED"), pass()])
      const usual = Object.keys(taskAction().metadata.labels)
      expect(Object.keys(yield* labels("done"))).toEqual([...usual, ...added])
      expect(Object.keys(yield* labels("a0"))).toEqual(usual)
    })()
  )

  it.effect(
    "a label that was inherited, or set by Flyte, is never taken as a row",
    scenario(function* ({ apply, labels, row, start }) {
      const inherited = {
        [receipt]: "true",
        "flyte-recorder/recorded-uid": "parent",
        "flyte.org/terminal-status-recorded": "true"
      }
      const { metadata } = yield* apply("n1", "SUCCEEDED", { labels: inherited })
      yield* start({ receipt: "own" })
      // Receipts give way to the list.
      yield* pass("1 second")
      expect((yield* row("n1")).phase).toBe("SUCCEEDED")
      expect((yield* labels("n1"))["flyte-recorder/recorded-uid"]).toBe(metadata.uid)
    })
  )

  it.effect(
    "a receipt that is delayed does not land on a new object of the same name",
    scenario(function* ({ apply, faults, labels, remove, start }) {
      yield* Effect.all([
        start({ receipt: "own" }),
        faults.inject({ kind: "outage", when: ({ method }) => method === "check" })
      ])
      yield* Effect.all([
        apply("a0", "SUCCEEDED"),
        pass(),
        remove("a0", { silently: true }),
        apply("a0", "RUNNING", {}, { silently: true })
      ])
      yield* Effect.all([faults.clear, pass("10 seconds")])
      expect(yield* labels("a0")).not.toHaveProperty([receipt])
    })
  )
})
