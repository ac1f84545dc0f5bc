import { describe, expect, it } from "@effect/vitest"
import { Effect, Metric } from "effect"
import { join } from "node:path"
import { fetchStatus } from "../../../src/layers/telemetry/StatusClient.js"
import { operatorServer, scrape } from "../../support/Operator.js"
import { temporaryDirectory, writeFile } from "../../support/servers/Process.js"

describe("the operator's routes", () => {
  it.scopedLive("/metrics has the recorder's metrics from the start, and no other library's", () =>
    Effect.gen(function* () {
      yield* Metric.increment(Metric.counter("someone_elses_total"))
      const lines = (yield* scrape((yield* operatorServer()).url)).split("\n")
      expect(lines).toEqual(
        expect.arrayContaining([
          "flyte_recorder_database_up 1",
          "flyte_recorder_rows_healed_total 0",
          "flyte_recorder_unreported_actions 0",
          'flyte_recorder_errors_total{component="reporter",tag="RecordRejected"} 0',
          'flyte_recorder_report_lag_seconds_bucket{le="+Inf"} 0',
          'flyte_recorder_last_sweep_findings{kind="missing"} 0'
        ])
      )
      expect(lines.filter((line) => !/^(# |flyte_recorder_|process_|nodejs_|$)/.test(line))).toEqual([])
    })
  )

  it.scopedLive("both need a token that may read, and GET", () =>
    Effect.gen(function* () {
      const folder = yield* temporaryDirectory("operator")
      const [readTokenFile, writeTokenFile] = [join(folder, "read"), join(folder, "write")]
      const [reader, writer] = ["r".repeat(32), "w".repeat(32)]
      yield* Effect.all([writeFile(readTokenFile, reader), writeFile(writeTokenFile, writer)])
      const { url } = yield* operatorServer({ readTokenFile, writeTokenFile })
      for (const path of ["/status", "/metrics"]) {
        const ask = ([token, method]) =>
          Effect.promise(() => fetch(url + path, { method, headers: { authorization: `Bearer ${token}` } }))
        const answers = yield* Effect.forEach([[""], [writer], [reader], [reader, "POST"]], ask)
        expect(answers.map(({ status }) => status)).toEqual([401, 403, 200, 405])
      }
      expect(yield* Effect.flip(fetchStatus({ url }))).toMatchObject({
        code: 16,
        message: "a bearer token is required"
      })
    })
  )
})
