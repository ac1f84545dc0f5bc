import { Effect, Exit, Layer, Scope, TestClock } from "effect"
import { Faults } from "../../src/layers/memory/Faults.js"
import { MemoryCluster } from "../../src/layers/memory/MemoryCluster.js"
import { taskAction } from "../../src/layers/memory/TaskActionBuilder.js"
import * as TestRecorder from "../../src/layers/memory/TestRecorder.js"
import { Cluster } from "../../src/services/Cluster.js"
import { RunService } from "../../src/services/RunService.js"
import * as Watcher from "../../src/services/Watcher.js"
import { collectLogs } from "./Logs.js"
import { actionId } from "./Records.js"

/** Lets every fiber run until it waits, and moves the test clock on. */
export const pass = (duration = 0) => Effect.zipRight(TestClock.adjust(duration), TestClock.adjust(0))

/** The function, but for its first call, which throws as a bug would. */
export const dyingOnce = (real) => {
  let calls = 0
  return (...args) => (calls++ === 0 ? Effect.die("a bug") : real(...args))
}

const controls = Effect.gen(function* () {
  const [cluster, faults, runs, scope] = [yield* MemoryCluster, yield* Faults, yield* RunService, yield* Effect.scope]
  return {
    cluster,
    faults,
    runs,
    /** Creates or changes an action of `run1`. Any but `a0` is a child of `a0`, unless `parent` says otherwise. */
    apply: (name, phase?, rest = {}, change = {}) =>
      cluster.apply(taskAction({ name, phase, parent: name === "a0" ? undefined : "a0", ...rest }), change),
    remove: (name, change = {}) => cluster.remove(`run1-${name}`, change),
    row: (name) => runs.get(actionId(name)).pipe(Effect.catchTag("ActionNotFound", () => Effect.succeed(undefined))),
    labels: (name) =>
      Effect.map(
        cluster.objects,
        (objects) => objects.find(({ metadata }) => metadata.name === `run1-${name}`).metadata.labels
      ),
    /** The writes for one action so far, as `method outcome`. */
    writes: (name) =>
      Effect.map(faults.calls, (calls) =>
        calls.filter(({ id }) => id?.name === name).map(({ method, outcome }) => `${method} ${outcome}`)
      ),
    /** Starts a watcher. `changes` replaces methods of the services as this watcher sees them. */
    start: (options?: Watcher.WatcherOptions, changes: { runs?; cluster? } = {}) =>
      Effect.gen(function* () {
        const own = yield* Scope.fork(scope, { _tag: "Sequential" })
        const context = yield* Layer.buildWithScope(Watcher.layer(options), own).pipe(
          Effect.updateService(RunService, (real) => ({ ...real, ...changes.runs?.(real) })),
          Effect.updateService(Cluster, (real) => ({ ...real, ...changes.cluster?.(real) }))
        )
        yield* pass()
        return {
          status: Effect.provide(
            Effect.flatMap(Watcher.Watcher, ({ status }) => status),
            context
          ),
          stop: Scope.close(own, Exit.void)
        }
      })
  }
})

/** Runs a generator against the recorder in memory. It starts its own watchers. */
export const scenario = (body) => () => {
  const logs = collectLogs()
  return Effect.flatMap(controls, (world) => Effect.gen(() => body({ ...world, logs: logs.entries }))).pipe(
    Effect.scoped,
    Effect.provide(Layer.provideMerge(TestRecorder.layerWithoutWatcher, logs.layer))
  )
}
