/** From flags to layers. */
import { Effect, Layer, Option } from "effect"
import { ListensOnDemand } from "../../services/live/HintRouter.js"
import * as LocalRunService from "../../services/LocalRunService.js"
import * as Watcher from "../../services/Watcher.js"
import * as Embedded from "../embedded/Embedded.js"
import * as KubernetesCluster from "../kubernetes/KubernetesCluster.js"
import type { Database, DatabaseSetupFailed } from "../postgres/Database.js"
import * as Pools from "../postgres/Pools.js"
import * as PostgresRepository from "../postgres/PostgresRepository.js"
import { UsageError } from "./Exit.js"
import type * as Flags from "./Flags.js"
import type { DatabaseFlags } from "./Flags.js"
import { collectSoonerWhenLarge } from "./Heap.js"
import type { FlagValues } from "./Setting.js"

const defaultDataDir = ".flyte-recorder"

const naming = <A>(flag: string, layer: Layer.Layer<A, DatabaseSetupFailed>): Layer.Layer<A, UsageError> =>
  Layer.mapError(layer, ({ message }) => new UsageError({ message: `${flag}: ${message}` }))

/** Builds `use` on the database that the flags name. A failure names the flag. */
export const onDatabase = <A>(
  { databaseUrl, dataDir }: DatabaseFlags,
  use: Layer.Layer<A, DatabaseSetupFailed, Database>
): Layer.Layer<A | Database, UsageError> => {
  if (Option.isNone(databaseUrl)) {
    const embedded = Embedded.layer({ dataDir: Option.getOrElse(dataDir, () => defaultDataDir) })
    return naming("--data-dir", Layer.provideMerge(use, embedded))
  }
  return Option.isSome(dataDir)
    ? Layer.fail(new UsageError({ message: "give --database-url or --data-dir, not both" }))
    : naming("--database-url", Layer.provideMerge(use, Pools.layer({ url: databaseUrl.value })))
}

/** For commands that work on rows which exist. They never fall back to a new, empty embedded database. */
export const requireDatabase = ({ databaseUrl, dataDir }: DatabaseFlags): Effect.Effect<void, UsageError> =>
  Option.isNone(databaseUrl) && Option.isNone(dataDir)
    ? new UsageError({ message: "give --database-url, or --data-dir for an embedded database" })
    : Effect.void

/** The run service on the database that the flags name. Read-only, it changes nothing, not even the schema. */
export const localRunService = (flags: DatabaseFlags, options: { readonly readOnly?: boolean } = {}) =>
  Layer.provideMerge(
    // No command offers `changes`.
    Layer.provide(LocalRunService.layer, Layer.succeed(ListensOnDemand, true)),
    onDatabase(flags, options.readOnly === true ? PostgresRepository.layerReadOnly : PostgresRepository.layer)
  )

/** The cluster that the flags name. */
export const kubernetesCluster = (namespace: string, kubeconfig: Option.Option<string>) =>
  KubernetesCluster.layer({ namespace, kubeconfig: Option.getOrUndefined(kubeconfig) })

/** The watcher of a namespace, as the flags describe it. */
export const watcher = (namespace: string, flags: FlagValues<typeof Flags.cluster & typeof Flags.watcher>) =>
  Layer.provide(
    Watcher.layer({
      shards: Option.getOrUndefined(flags.shards),
      sweepInterval: Option.getOrUndefined(flags.sweepInterval),
      receipt: Option.getOrUndefined(flags.receipt)
    }),
    kubernetesCluster(namespace, flags.kubeconfig)
  ).pipe((watching) => Layer.provideMerge(collectSoonerWhenLarge, watching))
