import { Layer } from "effect"
import type { ActionReader } from "../../services/ActionReader.js"
import type { ActionRepository } from "../../services/ActionRepository.js"
import type { Cluster } from "../../services/Cluster.js"
import * as LocalRunService from "../../services/LocalRunService.js"
import type { RunQueries } from "../../services/RunQueries.js"
import type { RunService } from "../../services/RunService.js"
import * as Watching from "../../services/Watcher.js"
import * as Faults from "./Faults.js"
import * as MemoryCluster from "./MemoryCluster.js"
import * as MemoryRepository from "./MemoryRepository.js"
import type { MemoryTables } from "./MemoryTables.js"

/** What `layerWithoutWatcher` provides. */
export type TestServices =
  | RunService
  | RunQueries
  | ActionRepository
  | ActionReader
  | Cluster
  | MemoryCluster.MemoryCluster
  | MemoryTables
  | Faults.Faults

/** An empty cluster and the real run service on an empty repository, all in memory, with faults to inject. */
export const layerWithoutWatcher: Layer.Layer<TestServices> = Faults.layer.pipe(
  Layer.provideMerge(LocalRunService.layer),
  Layer.provideMerge(MemoryRepository.layer),
  Layer.merge(MemoryCluster.layer)
)

/** The whole recorder in memory: `layerWithoutWatcher` and the real watcher. All its time comes from `Clock`. */
export const layer = (options?: Watching.WatcherOptions): Layer.Layer<TestServices | Watching.Watcher> =>
  Layer.provideMerge(Watching.layer(options), layerWithoutWatcher)
