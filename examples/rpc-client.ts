/**
 * Follows one action of a running recorder to its end, over `/rpc`.
 *
 *   npx tsx examples/rpc-client.ts http://127.0.0.1:8090 flytesnacks/development/run1/a0
 *
 * Set TOKEN to the read token if the recorder has one.
 */
import { NodeRuntime } from "@effect/platform-node"
import { Config, Console, Effect, Option, Stream } from "effect"
import { actionPath, RpcRunService, RunService } from "flyte-recorder"

const [url = "http://127.0.0.1:8090", path = ""] = process.argv.slice(2)
const [project = "", domain = "", run = "", name = "a0"] = path.split("/")
const token = Config.option(Config.redacted("TOKEN")).pipe(Effect.map(Option.getOrUndefined), Effect.orDie)

const follow = Effect.gen(function* () {
  const runs = yield* RunService
  yield* Stream.runForEach(runs.watch({ project, domain, run, name }), ({ attempts, phase }) =>
    Console.log(`${phase}, attempt ${attempts}`)
  )
})

follow.pipe(
  // The server's error arrives as the same class, with its fields.
  Effect.catchTag("ActionNotFound", ({ id }) => Console.log(`${actionPath(id)} is not recorded`)),
  Effect.provide(RpcRunService.layer({ url, token })),
  NodeRuntime.runMain
)
