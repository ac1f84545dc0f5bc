/**
 * Records a namespace, serves the API on loopback, and prints each failure.
 *
 *   DATABASE_URL=postgres://... NAMESPACE=flyte npx tsx examples/app.ts
 */
import { NodeRuntime } from "@effect/platform-node"
import { Config, Console, Effect, Layer } from "effect"
import {
  KubernetesCluster,
  LocalRunService,
  Postgres,
  PostgresRepository,
  RecorderServer,
  Watcher
} from "flyte-recorder"
import * as FailedActions from "./FailedActions.js"

const app = Effect.gen(function* () {
  const url = yield* Config.redacted("DATABASE_URL")
  const namespace = yield* Config.string("NAMESPACE")
  const port = yield* Config.withDefault(Config.port("PORT"), 8090)

  return Layer.merge(Watcher.layer(), RecorderServer.layer({ port })).pipe(
    Layer.provide(FailedActions.layer),
    Layer.provide([LocalRunService.layer, KubernetesCluster.layer({ namespace })]),
    Layer.provide(PostgresRepository.layer),
    Layer.provide([Postgres.layer({ url }), Layer.succeed(FailedActions.Notifier, { send: Console.log })])
  )
})

NodeRuntime.runMain(Layer.launch(Layer.unwrapEffect(app)))
