/** The app's logic on the real watcher, with no cluster, no database and no waiting. */
import { expect, it } from "@effect/vitest"
import { Effect, Layer, TestClock } from "effect"
import { Faults, MemoryCluster, taskAction, TestRecorder } from "flyte-recorder/testing"
import * as FailedActions from "./FailedActions.js"

it.effect("tells of a failure that happened during an outage, once the outage ends", () => {
  const sent: Array<string> = []
  const notifier = Layer.succeed(FailedActions.Notifier, { send: (text) => Effect.sync(() => void sent.push(text)) })

  return Effect.gen(function* () {
    const cluster = yield* MemoryCluster.MemoryCluster
    const faults = yield* Faults.Faults

    yield* faults.inject({ kind: "outage" })
    yield* cluster.apply(taskAction({ phase: "RUNNING" }))
    yield* cluster.apply(taskAction({ name: "train", parent: "a0", phase: "FAILED", error: "out of memory" }))
    yield* TestClock.adjust("10 seconds")
    expect(sent).toEqual([])

    yield* faults.clear
    yield* TestClock.adjust("30 seconds")
    expect(sent).toEqual(["flytesnacks/development/run1/train failed: out of memory"])
  }).pipe(Effect.provide(FailedActions.layer.pipe(Layer.provide(notifier), Layer.provideMerge(TestRecorder.layer()))))
})
