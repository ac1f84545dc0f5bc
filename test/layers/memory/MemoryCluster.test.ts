import { expect, it } from "@effect/vitest"
import { Context, Effect, Fiber, Stream, TestClock } from "effect"
import * as MemoryCluster from "../../../src/layers/memory/MemoryCluster.js"
import { taskAction } from "../../../src/layers/memory/TaskActionBuilder.js"
import { Cluster } from "../../../src/services/Cluster.js"
import { clusterContract, collect } from "../../contract/ClusterContract.js"

const make = (options: MemoryCluster.Options = {}) => {
  const context = MemoryCluster.make(options)
  return { cluster: Context.get(context, Cluster), ...Context.get(context, MemoryCluster.MemoryCluster) }
}

clusterContract(
  "the cluster in memory",
  Effect.sync(() => {
    const { apply, cluster, remove } = make({ pageSize: 2 })
    return { cluster, create: apply, remove }
  })
)

it.effect("an update keeps the UID, the creation time and the labels", () =>
  Effect.gen(function* () {
    const { apply } = make()
    yield* TestClock.setTime(5_000)
    const first = yield* apply({ metadata: { name: "run1-a0", labels: { kept: "yes" } } })
    const second = yield* apply(taskAction({ phase: "RUNNING" }))
    expect(second.metadata).toMatchObject({
      uid: first.metadata.uid,
      creationTimestamp: "1970-01-01T00:00:05Z",
      labels: { kept: "yes", "flyte.org/run": "run1" }
    })
  })
)

it.effect("a watch misses a silent change, and ends on a disconnect", () =>
  Effect.gen(function* () {
    const { apply, cluster, disconnect, objects } = make()
    const watching = yield* Effect.fork(collect(cluster.watch("1")))
    yield* apply(taskAction({ name: "unheard" }), { silently: true })
    const heard = yield* apply(taskAction({ name: "heard" }))
    yield* TestClock.adjust(1)
    yield* disconnect
    expect((yield* Fiber.join(watching)).map((event) => event.object)).toEqual([heard])
    expect(yield* objects).toHaveLength(2)
  })
)

it.effect("an outage fails calls and open watches", () =>
  Effect.gen(function* () {
    const { cluster, setAvailable } = make()
    const watching = yield* Effect.fork(Effect.flip(collect(cluster.watch("1"))))
    yield* TestClock.adjust(1)
    yield* setAvailable(false)
    expect((yield* Fiber.join(watching))._tag).toBe("ClusterUnavailable")
    expect((yield* Effect.flip(cluster.get("run1-a0")))._tag).toBe("ClusterUnavailable")
  })
)

it.effect("old versions expire as the history fills", () =>
  Effect.gen(function* () {
    const { apply, cluster } = make({ historySize: 2 })
    const versions = (yield* Effect.replicateEffect(apply(taskAction()), 4)).map((o) => o.metadata.resourceVersion)
    expect((yield* Effect.flip(collect(cluster.watch(versions[0]))))._tag).toBe("VersionExpired")
    const events = yield* collect(Stream.take(cluster.watch(versions[1]), 2))
    expect(events.map((event) => event.resourceVersion)).toEqual(versions.slice(2))
  })
)

it.effect("a compaction fails an unfinished list", () =>
  Effect.gen(function* () {
    const { apply, cluster, compact } = make({ pageSize: 1 })
    yield* Effect.forEach(["a", "b"], (name) => apply(taskAction({ name })))
    const list = Stream.tap(cluster.list, () => Effect.zip(apply(taskAction()), compact))
    expect((yield* Effect.flip(collect(list))).message).toContain("expired")
  })
)
