import { describe, expect, it } from "@effect/vitest"
import { Effect } from "effect"
import { join } from "node:path"
import * as Recorder from "../../support/Recorder.js"
import { attempt, freePort, temporaryDirectory, writeFile } from "../../support/servers/Process.js"

const post = (url, method, body) =>
  attempt(method, async () => {
    const request = { method: "POST", headers: { "content-type": "application/json" }, body: JSON.stringify(body) }
    return (await fetch(`${url}/flyteidl2.workflow.${method}`, request)).json()
  })

const actionId = (name) => ({ run: { project: "p", domain: "d", name: "r" }, name })

describe("serve on the embedded database", () => {
  it.scopedLive("keeps acknowledged writes through kill -9, refuses a second process, and stops cleanly", () =>
    Effect.gen(function* () {
      const dataDir = join(yield* temporaryDirectory("serve"), "data")
      const recorder = yield* Recorder.start(["serve"], { env: { FLYTE_RECORDER_DATA_DIR: dataDir } })
      const second = yield* Recorder.run(["serve", "--data-dir", dataDir, "--port", "0"])
      expect(second).toEqual({ code: 2, output: expect.stringContaining(dataDir) })

      const names = Array.from({ length: 50 }, (_, index) => `n${index}`)
      const status = { phase: "ACTION_PHASE_SUCCEEDED" }
      const record = (name) =>
        post(recorder.url, "InternalRunService/RecordAction", { actionId: actionId(name), task: {}, status })
      const replies = yield* Effect.forEach(names, record, { concurrency: 10 })
      expect(replies).toMatchObject(names.map(() => ({ status: {}, statusApplied: true })))
      yield* Effect.zipRight(recorder.kill, recorder.restart)

      const { actions } = yield* post(recorder.url, "RunService/ListActions", { runId: actionId("").run })
      expect(actions).toMatchObject(names.map(() => ({ status })))
      yield* recorder.stop
      expect(yield* (yield* recorder.child).exited).toBe(0)
      const lines = (yield* recorder.output)
        .trim()
        .split("\n")
        .map((line) => JSON.parse(line))
      expect(lines).toMatchObject([{ level: "info", message: "Listening", url: recorder.url }, { message: "Stopping" }])
    })
  )
})

describe("settings", () => {
  const down = Effect.map(freePort, (port) => `postgres://recorder:hunter2@127.0.0.1:${port}/flyte`)

  it.scopedLive.each([
    [["serve", "--port", "80a"], {}, '--port must be a whole number from 0 to 65535, not "80a"'],
    [["serve"], { FLYTE_RECORDER_SHARDS: "0" }, "FLYTE_RECORDER_SHARDS (--shards) must be a whole number from 1"],
    [["serve"], { FLYTE_RECORDER_DATABASE_URL: "" }, "FLYTE_RECORDER_DATABASE_URL (--database-url) must not be empty"],
    [["serve"], { FLYTE_RECORDER_LOG_LEVEL: "loud" }, "FLYTE_RECORDER_LOG_LEVEL must be one of"],
    [["serve", "--sweep-interval", "5"], {}, "--sweep-interval must be a duration"],
    [["serve", "--receipt", "yes"], {}, "--receipt must be one of none, own, flyte"],
    [["serve", "--namespace", "../x"], {}, "is not a Kubernetes namespace"],
    [["serve", "--database-url", "mysql://u:hunter2@h/d"], {}, "--database-url: "],
    [["serve", "--database-url", "DOWN", "--data-dir", "x"], {}, "--database-url or --data-dir, not both"],
    [["serve", "--database-url", "DOWN", "--host", "0.0.0.0"], {}, "--insecure-no-auth"],
    [["serve", "--database-url", "DOWN", "--tls-key-file", "key"], {}, "--tls-cert-file"],
    [["serve", "--database-url", "DOWN", "--namespace", "flyte", "--kubeconfig", "/no/such/file"], {}, "/no/such/file"],
    [["watch", "--namespace", "flyte"], {}, "watch needs --run-service"],
    [["watch", "--run-service", "http://u:hunter2@127.0.0.1"], {}, "--run-service must not hold a user or password"],
    [
      ["migrate", "--database_url=postgres://u:hunter2@h/d"],
      {},
      "unknown argument: '--database_url=postgres://u:***@h/d'"
    ],
    [["migrate", "postgres://h/d?password=hunter2"], {}, "password=***"],
    [["migrate"], {}, "give --database-url"],
    [["migrate", "--database-url", "DOWN"], {}, "ECONNREFUSED"]
  ])("%j with %j fails at once and says %s", ([args, env, named]) =>
    Effect.gen(function* () {
      const url = yield* down
      const { code, output } = yield* Recorder.run(
        args.map((arg) => (arg === "DOWN" ? url : arg)),
        { env }
      )
      expect({ code, output }).toEqual({ code: 2, output: expect.stringContaining(named) })
      expect(output).not.toMatch(/hunter2|\n\s+at /)
    })
  )

  it.scopedLive("a database that is down makes it unready, not dead, and its password is never logged", () =>
    Effect.gen(function* () {
      const tokens = yield* writeFile(join(yield* temporaryDirectory("token"), "token"), "sesame\n")
      const recorder = yield* Recorder.start(["serve", "--database-url", yield* down, "--read-token-file", tokens], {
        until: "/healthz"
      })
      expect((yield* attempt("ask", () => fetch(`${recorder.url}/readyz`))).status).toBe(503)
      expect(yield* recorder.output).toContain("ECONNREFUSED")
      expect(yield* recorder.output).not.toMatch(/hunter2|sesame/)
    })
  )
})
