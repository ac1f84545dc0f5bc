/** Checks the recorder against a real Flyte. docs/compatibility.md says what it needs and what it shows. */
import { NodeRuntime } from "@effect/platform-node"
import { Cause, Console, Effect, type Scope } from "effect"
import { parseArgs } from "node:util"
import { digests } from "./Digests.js"
import * as Loss from "./Loss.js"
import * as SameInput from "./SameInput.js"
import * as SharedDatabase from "./SharedDatabase.js"
import * as World from "./World.js"

const checks: Record<string, (world: World.World) => Effect.Effect<unknown, unknown, Scope.Scope>> = {
  writes: SameInput.writes,
  reads: SameInput.reads,
  watchers: SameInput.taskActions,
  digests,
  "ours-first": SharedDatabase.oursFirst,
  "flyte-first": SharedDatabase.flyteFirst,
  "both-at-once": SharedDatabase.bothAtOnce,
  parent: SharedDatabase.parentIsTold,
  "loss-alone": Loss.flyteAlone,
  "loss-serve": Loss.besideServe,
  "loss-watch": Loss.besideWatch
}

const text = { type: "string" } as const
const { values } = parseArgs({
  options: { peer: text, crd: text, python: text, only: text, actions: { ...text, default: "1000" } }
})
const chosen = values.only?.split(",") ?? Object.keys(checks)
const actions = Number(values.actions)

if (
  values.peer === undefined ||
  !Number.isInteger(actions) ||
  actions < 4 ||
  chosen.some((name) => !(name in checks))
) {
  console.error(`Usage: npm run test:peer -- --peer PATH [--crd FILE] [--python PATH] [--actions N] [--only NAME,...]
Checks: ${Object.keys(checks).join(", ")}`)
  process.exit(2)
}

const run = (world: World.World, name: string) =>
  Console.log(name).pipe(
    Effect.zipRight(Effect.scoped(checks[name](world))),
    Effect.matchCauseEffect({
      onSuccess: () => Console.log("  passed"),
      onFailure: (cause) => {
        process.exitCode = 1
        return Console.log(
          `  FAILED: ${Cause.prettyErrors(cause)
            .map(({ message }) => message)
            .join("\n")}`
        )
      }
    }),
    Effect.zipRight(World.emptyCluster(world))
  )

World.start({ ...values, peer: values.peer, actions }).pipe(
  Effect.flatMap((world) => Effect.forEach(chosen, (name) => run(world, name))),
  Effect.scoped,
  NodeRuntime.runMain
)
