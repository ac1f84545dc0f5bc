import { expect, layer } from "@effect/vitest"
import { Context, Effect, Layer } from "effect"
import { mkdirSync } from "node:fs"
import { join } from "node:path"
import { stripVTControlCharacters } from "node:util"
import * as ConnectClient from "../../src/layers/connect/ConnectClient.js"
import { conditionAction, taskAction } from "../../src/layers/memory/TaskActionBuilder.js"
import { RunService } from "../../src/services/RunService.js"
import { writeCertificate } from "../layers/http/Certificate.js"
import * as Recorder from "../support/Recorder.js"
import { actionId, taskRecord } from "../support/Records.js"
import { query } from "../support/servers/Postgres.js"
import * as Process from "../support/servers/Process.js"
import * as Python from "../support/servers/Python.js"
import { freshDatabase, freshNamespace } from "../support/servers/Shared.js"

const train = (version) => ({ name: "ml.train", version })
// Creation times are whole seconds, so nearly every page boundary falls in a tie.
const steps = Array.from({ length: 230 }, (_, index) => `step${index}`)

/** The API server stamps each object with its own time, so each of these waves is created in a later second. */
const waves = (createdAt) => [
  [taskAction({ run: "good", phase: "SUCCEEDED", createdAt, task: train("v1"), labels: { team: "ml" } })],
  [
    taskAction({ run: "bad", phase: "FAILED", task: train("v2"), error: "a step failed" }),
    taskAction({ run: "elsewhere", domain: "production", phase: "QUEUED" })
  ],
  [
    taskAction({ run: "bad", name: "fit", parent: "a0", phase: "FAILED", error: "loss is NaN" }),
    taskAction({ run: "wide", phase: "RUNNING", labels: { team: "data", tier: "gold" } })
  ],
  steps.map((name) => taskAction({ run: "wide", name, parent: "a0", phase: "SUCCEEDED" })),
  [
    taskAction({ run: "wide", name: "leaf", parent: "step0", phase: "TIMED_OUT" }),
    taskAction({ run: "gated", phase: "RUNNING" }),
    conditionAction({ run: "gated", name: "approval" })
  ],
  [conditionAction({ run: "gated", name: "budget", signal: 5n, signalledBy: "reviewer" })]
]

/** The SDK and its command, with these `admin` settings in their configuration file. */
const sdk = (admin, domain = "development") =>
  Effect.gen(function* () {
    const { command, home, options } = yield* Python.sandbox
    mkdirSync(join(home, ".flyte"))
    const config = { admin, task: { org: "example", project: "flytesnacks", domain } }
    yield* Process.writeFile(join(home, ".flyte/config.yaml"), JSON.stringify(config))
    const run = (script, args) => Process.run(command, [Python.script(script), ...args], options)
    return {
      flyte: (line) => Effect.map(run("cli.py", line.split(" ")), stripVTControlCharacters),
      wait: (name) => Process.spawn({ command, args: [Python.script("wait.py"), name], ...options }),
      /** Checks what each Python expression gives. One process takes all: importing the SDK is slow. */
      check: (expected) =>
        Effect.map(run("evaluate.py", Object.keys(expected)), (output) => {
          const results = JSON.parse(output)
          expect(Object.fromEntries(Object.keys(expected).map((key, at) => [key, results[at]]))).toEqual(expected)
        })
    }
  })

const hasRows = (database, count, where = "true") =>
  query(database, `select 1 from actions where ${where}`).pipe(
    Effect.filterOrFail((rows) => rows.length === count),
    Process.eventually
  )

const World = Context.GenericTag<Effect.Effect.Success<typeof recorded>>("World")

const recorded = Effect.gen(function* () {
  const [database, { kubeconfig, namespace, taskActions }] = [yield* freshDatabase, yield* freshNamespace]
  const watching = ["--namespace", namespace, "--kubeconfig", kubeconfig]
  const { port, url } = yield* Recorder.start(["serve", "--database-url", database, ...watching])
  const history = waves(Date.now())
  yield* Effect.forEach(history, (wave) => Effect.delay(taskActions.createAll(wave), "1 second"))
  // A TaskAction does not say who started it; Flyte's own record does.
  yield* Effect.flatMap(RunService, (runs) =>
    runs.record(taskRecord({ ...actionId("a0", "owned"), domain: "staging" }, { subject: "user-1" }))
  ).pipe(Effect.provide(ConnectClient.layer({ url })))
  yield* Effect.all([hasRows(database, history.flat().length + 1), hasRows(database, 2, "phase <= 1")])
  const admin = { endpoint: `dns:///${Process.LOOPBACK}:${port}`, insecure: true }
  return { database, taskActions, admin, ...(yield* sdk(admin)) }
})

const raised = (code, text) => ({ raised: expect.any(String), code, message: expect.stringContaining(text) })

layer(Layer.scoped(World, recorded), { excludeTestServices: true, timeout: "5 minutes" })("Flyte's SDK", (it) => {
  const test = (title, body) => it.scoped(title, () => Effect.flatMap(World, (world) => Effect.gen(() => body(world))))

  test("the command lists and shows runs", function* ({ flyte }) {
    const list = yield* flyte("get run")
    expect(list).toMatch(/good.*ml\.train.* [1-9]\d secs.*SUCCEEDED[^]*bad.*FAILED[^]*wide.*RUNNING/i)
    expect(list).not.toContain("elsewhere")
    expect(yield* flyte("get run bad")).toMatch(/ml\.train[^]*a step failed/)
  })

  test("the command lists and shows actions", function* ({ flyte }) {
    expect(yield* flyte("get action bad")).toMatch(/a0.*FAILED[^]*fit.*FAILED.*a0/i)
    expect(yield* flyte("get action bad fit")).toMatch(/fit[^]*FAILED[^]*loss is NaN/)
  })

  test("Run.listall filters, sorts and limits", function* ({ check }) {
    const lists = {
      "": ["good", "bad", "wide", "gated"],
      "in_phase=('failed',)": ["bad"],
      "in_phase=('succeeded', 'running')": ["good", "wide", "gated"],
      "in_phase=('recovered',)": [],
      "task_name='ml.train'": ["good", "bad"],
      "task_name='ml.train', task_version='v2'": ["bad"],
      "created_at=TimeFilter(after=started('bad'), before=started('gated'))": ["bad", "wide"],
      "created_at=TimeFilter(after=started('gated').replace(tzinfo=None))": ["gated"],
      "updated_at=TimeFilter(after=started('good'))": ["good", "bad", "wide", "gated"],
      "updated_at=TimeFilter(before=started('good'))": [],
      "domain='staging', created_by_subject='user-1'": ["owned"],
      "domain='staging', created_by_subject='user-2'": [],
      "with_labels={'team': 'ml'}": ["good"],
      "with_labels={'team': 'ml', 'tier': 'gold'}": [],
      "with_label_keys=['team']": ["good", "wide"],
      "paused_actions_only=True": ["gated"],
      "sort_by=('created_at', 'desc'), limit=3": ["gated", "wide", "bad"],
      "sort_by=('run_name', 'asc')": ["bad", "gated", "good", "wide"],
      "domain='production'": ["elsewhere"],
      "project='other'": [],
      "sort_by=('colour', 'asc')": raised("Code.INVALID_ARGUMENT", "colour")
    }
    yield* check(Object.fromEntries(Object.entries(lists).map(([args, runs]) => [`names(Run.listall(${args}))`, runs])))
  })

  test("Action.listall gives each action once across pages, and filters", function* ({ check }) {
    yield* check({
      "sorted(names(Action.listall('wide')))": ["a0", "leaf", ...steps].sort(),
      "names(Action.listall('wide'))[::231]": ["a0", "leaf"],
      "names(Action.listall('wide', sort_by=('created_at', 'desc')))[::231]": ["leaf", "a0"],
      "sorted(names(Action.listall('wide', parent_name='a0')))": steps.toSorted(),
      "names(Action.listall('wide', parent_name='step0'))": ["leaf"],
      "names(Action.listall('wide', in_phase=('running', 'timed_out')))": ["a0", "leaf"],
      "names(Action.listall('wide', created_at=TimeFilter(after=started('wide', 'leaf'))))": ["leaf"],
      "names(Action.listall('wide', updated_at=TimeFilter(before=started('good'))))": []
    })
  })

  test("runs, failures and conditions are found by name", function* ({ check }) {
    yield* check({
      "Run.get('good').phase.name": "SUCCEEDED",
      "Run.get('good').details().action_details.pb2.task.task_template.id.version": "v1",
      "Run.get('bad').first_failure().error_info.message": "loss is NaN",
      "Action.get(run_name='bad', name='fit').parent_name": "a0",
      "Run.get('missing')": raised("Code.NOT_FOUND", "missing"),
      "sorted((c.name, c.phase, c.expected_type.__name__) for c in Condition.listall(run_name='gated'))": [
        ["approval", "ACTION_PHASE_PAUSED", "bool"],
        ["budget", "ACTION_PHASE_SUCCEEDED", "int"]
      ],
      "Condition.get('approval', run_name='gated', action_name='a0').action_name": "approval"
    })
  })

  test("an abort or a signal is refused with a pointer to Flyte", function* ({ check }) {
    const refused = (rpc) => raised("Code.UNIMPLEMENTED", `Flyte serves ${rpc}`)
    yield* check({
      "Run.get('wide').abort()": refused("AbortRun"),
      "Action.get(run_name='wide', name='a0').abort()": refused("AbortAction"),
      "Condition.get('approval', run_name='gated').signal(True)": refused("SignalEvent")
    })
  })

  /** Starts `Run.wait` on a running run, plays the rest of the run, and gives what the script printed. */
  const waitThrough = ({ admin, database, taskActions }, run, play) =>
    Effect.gen(function* () {
      const manifest = (options) => taskAction({ run, domain: "live", ...options })
      yield* taskActions.create(manifest({ phase: "RUNNING" }))
      yield* hasRows(database, 1, `run_name = '${run}' and phase = 4`)
      const script = yield* Effect.flatMap(sdk(admin, "live"), ({ wait }) => wait(run))
      const saw = (pattern) => script.waitUntil(Effect.filterOrFail(script.output, (output) => pattern.test(output)))
      yield* saw(/running/i)
      const set = (options) => taskActions.setStatus(`${run}-a0`, manifest(options).status)
      yield* play({ saw, set, remove: taskActions.delete(`${run}-a0`) })
      const [code, output] = [yield* script.exited, yield* script.output]
      expect(code, output).toBe(0)
      return output
    })

  test("Run.wait ends when the run succeeds", function* (world) {
    const output = yield* waitThrough(world, "succeeding", ({ set }) => set({ phase: "SUCCEEDED" }))
    expect(output).toMatch(/completed successfully\s+ended SUCCEEDED after 1 attempts\s*$/)
  })

  test("Run.wait ends and says why when the run fails without an event", function* (world) {
    const output = yield* waitThrough(world, "failing", ({ set }) => set({ phase: "FAILED", error: "no such image" }))
    expect(output).toMatch(/failed in state .*: no such image[^]*raised RuntimeUserError: no such image/)
  })

  test("Run.wait goes on through a retry", function* (world) {
    const output = yield* waitThrough(world, "retrying", ({ saw, set }) =>
      Effect.all([
        set({ phase: "QUEUED", attempts: 2 }),
        saw(/queued.*attempt 2/i),
        set({ phase: "SUCCEEDED", attempts: 2 })
      ])
    )
    expect(output).toContain("ended SUCCEEDED after 2 attempts")
  })

  test("Run.wait ends when the TaskAction is deleted", function* (world) {
    const output = yield* waitThrough(world, "aborting", ({ remove }) => remove)
    expect(output).toMatch(/ended ABORTED[^]*raised ActionAbortedError: Run aborting was aborted/)
  })

  test("over TLS, the SDK presents a bearer token from a command or from its caller", function* ({ database }) {
    const folder = yield* Process.temporaryDirectory("sdk")
    const token = "reader-0123456789abcdef0123456789abcdef"
    const tokenFile = yield* Process.writeFile(join(folder, "token"), token)
    const { certFile, keyFile } = writeCertificate(folder, "recorder")
    const serve = ["serve", "--database-url", database, "--read-token-file", tokenFile]
    const port = yield* Process.freePort
    const args = [
      Recorder.commandPath(),
      ...serve,
      "--port",
      `${port}`,
      "--tls-cert-file",
      certFile,
      "--tls-key-file",
      keyFile
    ]
    const server = yield* Process.spawn({ command: process.execPath, args })
    yield* server.waitUntil(Effect.filterOrFail(server.output, (output) => output.includes("Listening")))
    const admin = { endpoint: `dns:///${Process.LOOPBACK}:${port}`, caCertFilePath: certFile }
    const byCommand = yield* sdk({ ...admin, authType: "ExternalCommand", command: ["cat", tokenFile] })
    yield* byCommand.check({ "Run.get('good').phase.name": "SUCCEEDED" })
    const byCaller = yield* sdk({ ...admin, authType: "Passthrough" })
    yield* byCaller.check({
      [`with_token('${token}', lambda: Run.get('good').phase.name)`]: "SUCCEEDED",
      "with_token('stale', lambda: Run.get('good'))": raised("Code.UNAUTHENTICATED", "not valid"),
      "Run.get('good')": raised("Code.UNAUTHENTICATED", "a bearer token is required")
    })
  })
})
