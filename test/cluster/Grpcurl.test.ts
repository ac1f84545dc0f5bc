import { expect, it } from "@effect/vitest"
import { Effect } from "effect"
import { join } from "node:path"
import * as Recorder from "../support/Recorder.js"
import * as Process from "../support/servers/Process.js"
import * as Python from "../support/servers/Python.js"
import { freshDatabase } from "../support/servers/Shared.js"
import { condaProgram } from "../support/servers/Tools.js"

const runId = { project: "flytesnacks", domain: "development", name: "run1" }
const id = (name = "a0") => ({ run: runId, name })
const taskId = { project: "flytesnacks", domain: "development", name: "example.main", version: "v1" }
const taskTemplate = { id: taskId, type: "python", workerKind: "WORKER_KIND_SANDBOX" }
const record = { actionId: id(), inputUri: "s3://data/inputs.pb", task: { id: taskId, spec: { taskTemplate } } }
const update = (phase, name?) => ({ actionId: id(name), status: { phase: `ACTION_PHASE_${phase}`, attempts: 1 } })

/** `serve` on the real Postgres, and grpcurl with Python's descriptors: nothing on the client's side is ours. */
const setUp = (serveFlags = []) =>
  Effect.gen(function* () {
    const [command, protoset] = [yield* condaProgram("grpcurl"), yield* Python.protoset]
    const { port } = yield* Recorder.start(["serve", "--database-url", yield* freshDatabase, ...serveFlags])
    const start = (method, requests, flags = []) => {
      const data = [requests].flat().map((request) => JSON.stringify(request))
      const target = [`${Process.LOOPBACK}:${port}`, `flyteidl2.workflow.${method}`]
      const args = ["-plaintext", "-protoset", protoset, ...flags, "-d", data.join("\n"), ...target]
      return Process.spawn({ command, args })
    }
    const outputOf = (...args: Parameters<typeof start>) =>
      Effect.flatMap(start(...args), (child) => Effect.zipRight(child.exited, child.output))
    const call = (...args: Parameters<typeof start>) => Effect.map(outputOf(...args), repliesIn)
    return { start, outputOf, call }
  })

/** grpcurl indents each reply, so only a reply's last brace starts a line. */
const repliesIn = (output) => JSON.parse(`[${output.replaceAll("}\n{", "},{")}]`)

it.scopedLive("a record is read back, and a missing action is code 5: in an update's body, and as a get's status", () =>
  Effect.gen(function* () {
    const { call, outputOf } = yield* setUp()
    expect(yield* call("InternalRunService/RecordAction", record)).toEqual([{ actionId: id(), status: {} }])
    expect(yield* call("RunService/GetActionDetails", { actionId: id() })).toMatchObject([
      { details: { id: id(), task: { taskTemplate }, status: { phase: "ACTION_PHASE_QUEUED" } } }
    ])
    expect(yield* call("InternalRunService/UpdateActionStatus", update("RUNNING", "ghost"))).toMatchObject([
      { status: { code: 5, message: expect.stringContaining("ghost") } }
    ])
    expect(yield* outputOf("RunService/GetActionDetails", { actionId: id("ghost") })).toMatch(
      /Code: NotFound\s+Message: .*ghost/
    )
  })
)

it.scopedLive("a stream of updates is answered by nonce, and a server stream follows it to the end", () =>
  Effect.gen(function* () {
    const { call, start } = yield* setUp()
    yield* call("InternalRunService/RecordAction", record)
    const watch = yield* start("RunService/WatchActionDetails", { actionId: id() })
    yield* watch.waitUntil(Effect.filterOrFail(watch.output, (output) => output.includes("QUEUED")))
    const replies = yield* call("InternalRunService/UpdateActionStatusStream", [
      { nonce: "7", request: update("RUNNING") },
      { nonce: "8", request: update("RUNNING", "ghost") },
      { nonce: "9007199254740993", request: update("SUCCEEDED") }
    ])
    expect(replies.map(({ nonce, response }) => [nonce, response.status.code ?? 0]).sort()).toEqual([
      ["7", 0],
      ["8", 5],
      ["9007199254740993", 0]
    ])
    expect(yield* watch.exited).toBe(0)
    const phases = repliesIn(yield* watch.output).map(({ details }) => details.status.phase)
    expect([phases[0], phases.at(-1)]).toEqual(["ACTION_PHASE_QUEUED", "ACTION_PHASE_SUCCEEDED"])
  })
)

it.scopedLive("a bearer token decides what a caller may do", () =>
  Effect.gen(function* () {
    const folder = yield* Process.temporaryDirectory("tokens")
    const [reader, writer] = ["reader", "writer"].map((role) => `${role}-0123456789abcdef0123456789abcdef`)
    const { call, outputOf } = yield* setUp([
      ...["--read-token-file", yield* Process.writeFile(join(folder, "read"), reader)],
      ...["--write-token-file", yield* Process.writeFile(join(folder, "write"), writer)]
    ])
    const as = (token) => ["-H", `authorization: Bearer ${token}`]
    expect(yield* outputOf("RunService/GetRunDetails", { runId })).toMatch(/Code: Unauthenticated\s+.*bearer token/)
    expect(yield* outputOf("InternalRunService/RecordAction", record, as(reader))).toMatch(/Code: PermissionDenied/)
    expect(yield* call("InternalRunService/RecordAction", record, as(writer))).toMatchObject([{ actionId: id() }])
    expect(yield* call("RunService/GetRunDetails", { runId }, as(reader))).toMatchObject([
      { details: { action: { id: id() } } }
    ])
  })
)
