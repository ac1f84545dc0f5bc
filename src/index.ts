/** The recorder as a library. Importing it starts nothing. */

// Actions, and the questions to ask about them.
export * from "./domain/Action.js"
export { ActionId, actionKey, actionPath, rootName, RunId } from "./domain/ActionId.js"
export type { PhaseCounts, TreeEntry } from "./domain/ActionTree.js"
export { Failure } from "./domain/Failure.js"
export * from "./domain/Limits.js"
export * from "./domain/ListQuery.js"
export { advances, isFailure, isTerminal, Phase, phaseNumber, phaseOf, phases, type State } from "./domain/Phase.js"
/** Flyte's messages that records and details hold. Build one with `create` from `@bufbuild/protobuf`. */
export * as Flyte from "./domain/Flyte.js"

// From a TaskAction to its record.
export * from "./domain/Comparison.js"
export { type ReceiptMode, receiptModes } from "./domain/Receipt.js"
export * from "./domain/Report.js"
export { decodeTaskAction, type Definition, type TaskAction, UnreadableTaskAction } from "./domain/TaskAction.js"

// Failures of calls, and of building a layer.
export {
  ActionError,
  ActionNotFound,
  QueryError,
  RecordError,
  RecordRejected,
  RequestRefused,
  StatusCode,
  Unavailable,
  VerificationFailed
} from "./domain/Errors.js"
export { ServerSetupFailed, TokenFileInvalid } from "./layers/http/Errors.js"
export { KubeconfigInvalid } from "./layers/kubernetes/Kubeconfig.js"
export { DatabaseSetupFailed } from "./layers/postgres/Database.js"

// The services that an app calls.
export * from "./services/Cluster.js"
export { RunQueries } from "./services/RunQueries.js"
export { RunService } from "./services/RunService.js"
export type { SweepReport } from "./services/Sweep.js"
/** `RunService` and `RunQueries` in this process, over any storage. */
export * as LocalRunService from "./services/LocalRunService.js"
/** The recorder's Effect metrics. */
export * as Metrics from "./services/Metrics.js"
/** Copies a `Cluster`'s TaskActions to a `RunService`. */
export * as Watcher from "./services/Watcher.js"

// Storage, for those who wrap or replace it.
export type { ActionRow, Snapshot } from "./domain/ActionRow.js"
export type { Column, Condition } from "./domain/ListFilter.js"
export type { ListPlan, SortKey } from "./domain/ListPlan.js"
export type { Position } from "./domain/PageToken.js"
export type * from "./domain/Rows.js"
export { ActionReader, type Mark } from "./services/ActionReader.js"
export { ActionRepository } from "./services/ActionRepository.js"
/** The connections that `PostgresRepository` needs, and how to make them from a `SqlClient` of your own. */
export * as Database from "./layers/postgres/Database.js"
/** A `Database` inside this process, in a folder or in memory. */
export * as Embedded from "./layers/embedded/Embedded.js"
/** A `Database` on a Postgres server. */
export * as Postgres from "./layers/postgres/Pools.js"
/** `ActionRepository` and `ActionReader` on Flyte's tables. */
export * as PostgresRepository from "./layers/postgres/PostgresRepository.js"

// The network.
/** A `RunService` that speaks Flyte's protocol, to a recorder or to Flyte. */
export * as ConnectClient from "./layers/connect/ConnectClient.js"
/** The `Cluster` of a Kubernetes API server. */
export * as KubernetesCluster from "./layers/kubernetes/KubernetesCluster.js"
/** The API on a port of its own, or as routes for your server. */
export * as RecorderServer from "./layers/http/RecorderServer.js"
export type { Options as AccessOptions } from "./layers/http/Access.js"
export type { Listener } from "./layers/http/Mount.js"
export type { Route } from "./layers/http/Route.js"
export type { Server, Options as ServerOptions } from "./layers/http/Server.js"
export type { ServerLimits } from "./layers/http/ServerLimits.js"
export type { TlsOptions } from "./layers/http/Tls.js"
export { RecorderRpcs } from "./layers/rpc/RecorderRpcs.js"
/** A `RunService` that calls a recorder's `/rpc`. */
export * as RpcRunService from "./layers/rpc/RpcRunService.js"
