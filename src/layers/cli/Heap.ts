/** Left alone, V8 lets garbage grow to several times the live data, which doubles the memory of a large cluster. */
import { Effect, Layer, Schedule } from "effect"
import { setFlagsFromString } from "node:v8"
import { Watcher } from "../../services/Watcher.js"

const collectAfterGrowing = (percent: number) =>
  Effect.sync(() => setFlagsFromString(`--heap-growing-percent=${percent}`))

/** Keeps garbage to a fifth of the live data. */
export const collectSooner: Effect.Effect<void> = collectAfterGrowing(20)

/** With fewer TaskActions than this the heap is small, and collecting it that often would only cost time. */
const largeCluster = 20_000

/** Lets the heap double between collections, until the watcher knows a large cluster. */
export const collectSoonerWhenLarge: Layer.Layer<never, never, Watcher> = Layer.scopedDiscard(
  Effect.gen(function* () {
    const { status } = yield* Watcher
    yield* collectAfterGrowing(100)
    yield* Effect.repeat(status, {
      schedule: Schedule.spaced("1 second"),
      until: ({ tracked }) => tracked > largeCluster
    })
    yield* collectSooner
  }).pipe(Effect.interruptible, Effect.forkScoped)
)
