import { Effect } from "effect"
import { inject } from "vitest"
import * as KubeClient from "./KubeClient.js"
import * as Postgres from "./Postgres.js"
import type * as Servers from "./Servers.js"

declare module "vitest" {
  interface ProvidedContext {
    servers: Servers.Coordinates
  }
}

/** The servers that all cluster tests share. A test that stops or crashes a server starts its own. */
export const servers = Effect.sync(() => inject("servers"))

/** The URL of an empty database on the shared Postgres. It is dropped with the scope. */
export const freshDatabase = Effect.acquireRelease(
  Effect.flatMap(servers, ({ postgresUrl }) => Postgres.createDatabase(postgresUrl)),
  (url) => Effect.orDie(Postgres.dropDatabase(url))
)

/** An empty namespace on the shared API server. Its TaskActions are deleted with the scope. */
export const freshNamespace = Effect.gen(function* () {
  const { apiServer } = yield* servers
  const client = yield* KubeClient.make(apiServer)
  const namespace = yield* client.createNamespace
  const taskActions = client.taskActions(namespace)
  yield* Effect.addFinalizer(() => Effect.orDie(taskActions.deleteAll))
  return { namespace, taskActions, client, port: apiServer.port, kubeconfig: yield* client.kubeconfig({ namespace }) }
})
