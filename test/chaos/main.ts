// Real faults on real servers: npm run chaos -- [--actions 50000] [--seed N]
import { Command, Options } from "@effect/cli"
import { NodeContext, NodeRuntime } from "@effect/platform-node"
import { Console, Duration, Effect, Schema } from "effect"
import { randomInt } from "node:crypto"
import * as Chaos from "./Chaos.js"

const violationsShown = 20

const flags = {
  actions: Options.integer("actions").pipe(
    Options.withSchema(Schema.Int.pipe(Schema.greaterThanOrEqualTo(100))),
    Options.withDefault(50_000)
  ),
  seed: Options.integer("seed").pipe(Options.withDefault(randomInt(2 ** 31)))
}

const chaos = Command.make("chaos", flags, ({ actions, seed }) =>
  Effect.gen(function* () {
    yield* Console.log(`${actions} actions, seed ${seed}`)
    const onRecovery = (recovery) => Console.log(Chaos.describeRecovery(recovery))
    const [took, { counts, recoveries, violations }] = yield* Effect.timed(Chaos.run({ actions, seed, onRecovery }))
    const late = recoveries.filter(({ allowedSeconds, seconds }) => seconds > allowedSeconds)
    const summary = {
      ...counts,
      faults: recoveries.length,
      "slowest catch-up, in seconds": Math.max(...recoveries.map(({ seconds }) => seconds)).toFixed(1),
      "late catch-ups": late.length,
      violations: violations.length,
      "seconds in all": Math.round(Duration.toSeconds(took))
    }
    for (const [what, count] of Object.entries(summary)) yield* Console.log(`${what}: ${count}`)
    for (const violation of violations.slice(0, violationsShown)) yield* Console.error(violation)
    if (violations.length + late.length > 0) process.exitCode = 1
  })
)

Command.run(chaos, { name: "chaos", version: "" })(process.argv).pipe(
  Effect.provide(NodeContext.layer),
  NodeRuntime.runMain
)
