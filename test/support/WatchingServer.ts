import { Context, Effect, Layer } from "effect"
import * as KubernetesCluster from "../../src/layers/kubernetes/KubernetesCluster.js"
import { Faults, layer as faultsLayer } from "../../src/layers/memory/Faults.js"
import * as MemoryRepository from "../../src/layers/memory/MemoryRepository.js"
import { MemoryTables } from "../../src/layers/memory/MemoryTables.js"
import * as LocalRunService from "../../src/services/LocalRunService.js"
import { RunService } from "../../src/services/RunService.js"
import * as Watcher from "../../src/services/Watcher.js"
import { collectLogs } from "./Logs.js"
import { eventually } from "./servers/Process.js"

/** Waits until the assertions in `check` hold for what `read` gives. */
export const until = <A, E>(read: Effect.Effect<A, E>, check: (value: A) => void) =>
  eventually(Effect.flatMap(read, (value) => Effect.try({ try: () => check(value), catch: (error) => error })))

/** The real watcher on the real Kubernetes client, recording in memory. It starts with `start`. */
export const watchingServer = (options: KubernetesCluster.Options) =>
  Effect.gen(function* () {
    const context = yield* faultsLayer.pipe(
      Layer.provideMerge(LocalRunService.layer),
      Layer.provideMerge(MemoryRepository.layer),
      Layer.merge(KubernetesCluster.layer({ watchSeconds: 1, ...options })),
      Layer.build
    )
    const { actions } = Context.get(context, MemoryTables)
    return {
      runs: Context.get(context, RunService),
      /** The phase of each row, by its action's name. */
      rows: Effect.sync(() =>
        Object.fromEntries([...actions.values()].map(({ id, status }) => [id.name, status.phase]))
      ),
      writes: Effect.map(Context.get(context, Faults).calls, (calls) => calls.filter(({ id }) => id !== undefined)),
      start: Layer.build(Layer.provide(Watcher.layer(), collectLogs().layer)).pipe(
        Effect.provide(context),
        Effect.map((watching) => Context.get(watching, Watcher.Watcher))
      )
    }
  })
