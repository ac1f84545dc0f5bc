import { describe, expect, it } from "@effect/vitest"
import { Context, Effect } from "effect"
import { join } from "node:path"
import { Faults } from "../../../src/layers/memory/Faults.js"
import { RunService } from "../../../src/services/RunService.js"
import { operatorServer } from "../../support/Operator.js"
import * as Recorder from "../../support/Recorder.js"
import { actionId, epoch, taskRecord } from "../../support/Records.js"
import * as Process from "../../support/servers/Process.js"

const setUp = (access = {}) =>
  Effect.gen(function* () {
    const server = yield* operatorServer(access)
    const runs = Context.get(server.context, RunService)
    const at = ["--run-service", server.url]
    return {
      ...server,
      at,
      record: (id, phase, status = {}, task = "etl.main") =>
        runs.record(taskRecord(id, { status: { phase, startedAt: epoch, ...status } }, task)),
      ask: (...args) => Recorder.run([...args, ...at], { env: { FORCE_COLOR: "1" } })
    }
  })

const test = (title, body, timeout = 60_000) =>
  it.scopedLive(title, () => Effect.flatMap(setUp(), (service) => Effect.gen(() => body(service))), timeout)

const boom = { error: { kind: "USER", message: "boom\u0007" } }

describe("runs", () => {
  test("lists the newest first, across pages, with each filter", function* ({ ask, at, record }) {
    const numbers = Array.from({ length: 250 }, (_, index) => index)
    yield* Effect.forEach(numbers, (n) => record(actionId("a0", `r${n}`), "RUNNING", { startedAt: epoch + n }))
    yield* record({ ...actionId("a0", "odd\u009b"), project: "other" }, "FAILED", { startedAt: epoch - 1 }, "ml.Train")
    const names = (...args) =>
      Process.run(process.execPath, [Recorder.commandPath(), "runs", "--json", ...args, ...at]).pipe(
        Effect.map((output) => JSON.parse(output).map(({ run }) => run))
      )

    expect(yield* names("--limit", "240")).toEqual(
      numbers
        .slice(10)
        .reverse()
        .map((n) => `r${n}`)
    )
    expect(yield* names("--project", "other", "--domain", "development")).toEqual(["odd\u009b"])
    expect(yield* names("--phase", "failed,aborted")).toEqual(["odd\u009b"])
    expect((yield* ask("runs", "--task", "train")).output).toMatch(
      /^PHASE .*\nFAILED +other\/development\/odd\\u009b +ml.Train /
    )
  })
})

describe("tree", () => {
  test("finds a run by its name, or says why not", function* ({ ask, record }) {
    yield* Effect.all([record(actionId(), "RUNNING"), record(actionId("n1"), "FAILED", boom)])
    expect((yield* ask("tree", "run1")).output).toMatch(/^a0 .* RUNNING .*\n└─ n1 .* FAILED .*\n +boom\\u0007\n/)
    yield* record({ ...actionId(), project: "other" }, "RUNNING")
    expect(yield* ask("tree", "run1")).toEqual({ code: 2, output: expect.stringContaining("other/development/run1") })
    const { output } = yield* ask("tree", "flytesnacks/development/run1", "--json")
    expect(JSON.parse(output)).toMatchObject([{ name: "a0" }, { name: "n1", parent: "a0", error: "boom\u0007" }])
    expect(yield* ask("tree", "p/d/none")).toEqual({
      code: 2,
      output: 'flyte-recorder: no run "p/d/none" is recorded\n'
    })
  })

  test("--watch prints each change once, outlasts a restart, and ends with the run", function* (service) {
    yield* service.record(actionId(), "RUNNING")
    const args = [Recorder.commandPath(), "tree", "run1", "--watch", "--json", ...service.at]
    const child = yield* Process.spawn({ command: process.execPath, args })
    const printed = (text) => child.waitUntil(Effect.filterOrFail(child.output, (output) => output.includes(text)))
    yield* printed("a0")
    yield* Effect.zipRight(service.record(actionId("n1"), "RUNNING"), printed('"n1"'))
    yield* Effect.zipRight(service.close, printed("Reconnecting"))
    yield* service.record(actionId("n1"), "FAILED", boom)
    yield* Effect.zipRight(service.listen, printed("boom"))
    yield* service.record(actionId(), "SUCCEEDED")
    expect(yield* child.exited).toBe(0)
    const lines = (yield* child.output)
      .trim()
      .split("\n")
      .map((line) => JSON.parse(line))
    expect(lines.flatMap(({ name, phase }) => (name ? `${name} ${phase}` : []))).toEqual([
      "a0 RUNNING",
      "n1 RUNNING",
      "n1 FAILED",
      "a0 SUCCEEDED"
    ])
  })

  test("--watch ends quietly when its reader has left", function* ({ at, record }) {
    yield* record(actionId(), "RUNNING")
    const command = [process.execPath, Recorder.commandPath(), "tree", "run1", "--watch", ...at]
    const child = yield* Process.spawn({
      command: "bash",
      args: ["-o", "pipefail", "-c", '"$@" | true', "-", ...command]
    })
    expect([yield* child.exited, yield* child.output]).toEqual([0, ""])
  })
})

describe("status", () => {
  test("exits with 0 when nothing is missing, and with 1 when the database is away", function* ({ ask, context }) {
    expect(yield* ask("status")).toEqual({ code: 0, output: expect.stringMatching(/^Healthy. Nothing is missing.\n/) })
    yield* Context.get(context, Faults).inject({ kind: "outage" })
    const { code, output } = yield* ask("status", "--json")
    expect([code, JSON.parse(output)]).toMatchObject([1, { database: { up: false }, problems: [expect.any(String)] }])
  })
})

describe.each([["status"], ["runs"], ["tree", "run1"]])("%s", (...command) => {
  it.scopedLive("says which flag to give when a token is needed or the service is down", () =>
    Effect.gen(function* () {
      const readTokenFile = join(yield* Process.temporaryDirectory("operating"), "token")
      yield* Process.writeFile(readTokenFile, "r".repeat(32))
      const { ask, close, record } = yield* setUp({ readTokenFile })
      yield* record(actionId(), "RUNNING")
      expect(yield* ask(...command)).toEqual({ code: 2, output: expect.stringContaining("--run-service-token-file") })
      expect((yield* ask(...command, "--run-service-token-file", readTokenFile)).code).toBe(0)
      yield* close
      expect(yield* ask(...command)).toEqual({
        code: 2,
        output: expect.stringMatching(/ECONNREFUSED.*--run-service\.\n$/)
      })
    })
  )
})
