import { Console, Effect, Record } from "effect"
import * as Assert from "node:assert/strict"
import { join } from "node:path"
import * as Process from "../support/servers/Process.js"
import { tables } from "./Compare.js"
import { goldenSpecs } from "./Specs.js"
import * as Wire from "./Wire.js"
import type { World } from "./World.js"
import { record } from "./Writes.js"

const sdkSpecs = (python: string) =>
  Process.run(python, [join(import.meta.dirname, "specs.py")], { env: { FLYTE_DISABLE_SENTRY: "true" } }).pipe(
    Effect.map((text): Record<string, object> => JSON.parse(text))
  )

/** Both servers give each spec the same digest: the golden ones, and with `--python` the SDK's own. */
export const digests = (world: World) =>
  Effect.gen(function* () {
    const specs = {
      ...Record.map(goldenSpecs, ({ spec }) => spec),
      ...(world.python === undefined ? {} : yield* sdkSpecs(world.python))
    }
    const stored = (start: World["flyte"] | World["serve"]) =>
      Effect.gen(function* () {
        const database = yield* world.postgres.createDatabase
        const { url } = yield* start(database)
        yield* Effect.forEach(Object.entries(specs), ([name, spec]) =>
          Wire.call(url, "workflow.InternalRunService/RecordAction", record(name, { task: { spec } }))
        )
        const { actions } = yield* tables(database)
        return Record.map(specs, (_, name) => actions[`run1/${name}`]?.detailed_info.taskSpecDigest)
      })
    const flyte = yield* stored(world.flyte)
    Assert.deepEqual(yield* stored(world.serve), flyte)
    Assert.ok(Object.values(flyte).every(Boolean), "a spec was not stored")
    for (const [name, { digest }] of Object.entries(goldenSpecs)) Assert.equal(flyte[name], digest)
    yield* Console.log(`  equal for ${Object.keys(specs).join(", ")}`)
  })
