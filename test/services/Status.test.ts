import { describe, expect, it } from "@effect/vitest"
import { Effect, Fiber, Layer, Schema } from "effect"
import * as Metrics from "../../src/services/Metrics.js"
import { RunService } from "../../src/services/RunService.js"
import * as Status from "../../src/services/Status.js"
import * as Watcher from "../../src/services/Watcher.js"
import { pass, scenario } from "../support/Watching.js"

const withWatcher = Effect.flatMap(Layer.build(Watcher.layer()), (watcher) =>
  Effect.provide(Status.make("1.2.3"), watcher)
)

describe("the status", () => {
  it.effect(
    "names an outage and its backlog, and is healthy again once that is recorded",
    scenario(function* ({ apply, faults }) {
      const status = yield* withWatcher
      yield* Effect.zipRight(pass(), faults.inject({ kind: "outage" }))
      yield* Effect.zipRight(apply("a0", "RUNNING"), pass())
      yield* pass("90 seconds")
      const during = yield* status
      expect(during.problems).toEqual([
        "Nothing can be recorded: injected outage.",
        "An action has waited 90 seconds to be recorded."
      ])
      expect(during.errors).toContainEqual({ component: "reporter", tag: "Unavailable", count: expect.any(Number) })

      yield* Effect.zipRight(faults.clear, pass("10 seconds"))
      const after = Schema.decodeUnknownSync(Status.Status)(JSON.parse(JSON.stringify(yield* status)))
      expect(after).toMatchObject({
        version: "1.2.3",
        problems: [],
        reports: during.reports + 1,
        watcher: { unreported: 0 }
      })
    })
  )

  it.effect.each([
    [{ hasStarted: false, stalenessMs: 1e6 }, "The watcher has not reached the cluster yet."],
    [{ lastSweep: undefined }, "The first check of every TaskAction has not ended yet."],
    [{ stalenessMs: 185_000 }, "The watch has been silent for 3 minutes."]
  ])("is unhealthy with a watcher of %j", ([state, problem]) =>
    scenario(function* () {
      const watcher = { hasStarted: true, stalenessMs: 0, oldestUnreportedMs: 0, lastSweep: {}, ...state }
      const status = yield* Effect.provideService(Status.make(""), Watcher.Watcher, { status: Effect.succeed(watcher) })
      expect((yield* status).problems).toEqual([problem])
    })()
  )

  it.scoped("does not wait long for a database that hangs", () =>
    Effect.gen(function* () {
      const status = yield* Effect.provideService(Status.make(""), RunService, { check: () => Effect.never })
      const asking = yield* Effect.fork(status)
      yield* pass("2 seconds")
      expect((yield* Fiber.join(asking)).database).toEqual({ up: false, reason: "no answer in 2 seconds" })
    })
  )

  it.effect(
    "has the lag of the last minutes only",
    scenario(function* () {
      const status = yield* Status.make("")
      Metrics.reportLag.unsafeUpdate(200, [])
      yield* pass("6 minutes")
      expect((yield* status).lag).toBeUndefined()
      for (let n = 0; n < 100; n++) Metrics.reportLag.unsafeUpdate(n < 98 ? 0.007 : 0.7, [])
      expect((yield* status).lag).toEqual({ medianMs: expect.closeTo(7.55, 1), p99Ms: 750 })
    })
  )
})
