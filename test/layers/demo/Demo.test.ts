import { expect, it } from "@effect/vitest"
import { Effect } from "effect"
import { readdirSync } from "node:fs"
import * as FanOut from "../../../src/layers/demo/FanOut.js"
import { compareAll } from "../../../src/layers/demo/Story.js"
import * as Server from "../../../src/layers/http/Server.js"
import * as TestRecorder from "../../../src/layers/memory/TestRecorder.js"
import { run } from "../../support/Recorder.js"
import { temporaryDirectory } from "../../support/servers/Process.js"

it.scopedLive("heals an outage and a lost row, on a free port, whatever a real install's variables say", () =>
  Effect.gen(function* () {
    const cwd = yield* temporaryDirectory("demo")
    const taken = yield* Server.make({ routes: [], port: 0 })
    const env = {
      ...process.env,
      FLYTE_RECORDER_DATABASE_URL: "not a URL",
      FLYTE_RECORDER_DATA_DIR: "data",
      FLYTE_RECORDER_HOST: "not a host",
      FLYTE_RECORDER_PORT: "not a port"
    }
    const { code, output } = yield* run(["demo", "--speed", "20", "--port", `${taken.port}`], { cwd, env })

    expect(output).toMatch(/Watch it live: http:\/\/127\.0\.0\.1:\d+\/\?project=/)
    expect(output).not.toContain(`${taken.url}/`)
    expect(output).toMatch(/holds [1-9]\d* unreported actions[^]*holds 0\./)
    expect(output).toMatch(/31 TaskActions, 30 rows: 30 agree, 1 missing\.\n.*healed by the sweep.*: 1\./)
    expect(output).toMatch(/31 TaskActions, 31 rows: 31 agree\.\n\nNothing is missing\.\n$/)
    expect(code).toBe(0)
    expect(readdirSync(cwd)).toEqual([])
  })
)

it.live("refuses a speed of 0", () =>
  Effect.map(run(["demo", "--speed", "0"]), ({ code, output }) => {
    expect(output).toContain("from 1 to 100")
    expect(code).toBe(2)
  })
)

it.effect("fails its comparison when nothing has recorded the run", () =>
  Effect.gen(function* () {
    yield* (yield* FanOut.make)(0)
    expect(yield* compareAll).toBe(false)
  }).pipe(Effect.provide(TestRecorder.layerWithoutWatcher))
)
