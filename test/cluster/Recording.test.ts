import { createClient } from "@connectrpc/connect"
import { createConnectTransport } from "@connectrpc/connect-node"
import { describe, expect, it } from "@effect/vitest"
import { Effect, Fiber, Option, Stream } from "effect"
import { runIdentifier } from "../../src/domain/Identifiers.js"
import { RunService } from "../../src/domain/idl/flyteidl2/workflow/run_service_pb.js"
import { phaseNumber, phaseOf } from "../../src/domain/Phase.js"
import { conditionAction, taskAction } from "../../src/layers/memory/TaskActionBuilder.js"
import * as Recorder from "../support/Recorder.js"
import { actionId } from "../support/Records.js"
import { query } from "../support/servers/Postgres.js"
import { answersOk, eventually } from "../support/servers/Process.js"
import * as Proxy from "../support/servers/Proxy.js"
import { freshDatabase, freshNamespace } from "../support/servers/Shared.js"

const names = (prefix, count) => Array.from({ length: count }, (_, index) => `${prefix}${index}`)
const all = (items, phase) => Object.fromEntries(items.map((name) => [name, phase]))
const manifest = (name, phase, rest = {}) =>
  taskAction({ name, phase, parent: name === "a0" ? undefined : "a0", ...rest })
const soon = (read, expected) =>
  eventually(
    Effect.flatMap(read, (value) =>
      Effect.try({ try: () => expect(value).toEqual(expected), catch: (error) => error })
    ),
    "30 seconds"
  )

/** The command on the real API server and Postgres, with a proxy before the database that can take it away. */
const setUp = (placement) =>
  Effect.gen(function* () {
    const [database, cluster] = [yield* freshDatabase, yield* freshNamespace]
    const proxy = yield* Proxy.start(Number(new URL(database).port))
    const serve = ["serve", "--database-url", proxy.through(database)]
    const watching = ["--namespace", cluster.namespace, "--kubeconfig", cluster.kubeconfig]
    const remote = placement === "serve" ? undefined : yield* Recorder.start(serve)
    const command = remote ? ["watch", "--run-service", remote.url, "--run-service-protocol", placement] : serve
    const { taskActions } = cluster
    const phases = Effect.map(query(database, "select name, phase from actions"), (rows) =>
      Object.fromEntries(rows.map(({ name, phase }) => [name, phaseOf(phase)]))
    )
    return {
      database,
      remote,
      taskActions,
      phases,
      start: (flags = [], options = {}) => Recorder.start([...command, ...watching, ...flags], options),
      create: (list, phase, rest?) => taskActions.createAll(list.map((name) => manifest(name, phase, rest))),
      set: (name, phase, rest?) => taskActions.setStatus(`run1-${name}`, manifest(name, phase, rest).status),
      receipt: (name) =>
        Effect.map(taskActions.get(`run1-${name}`), ({ metadata }) => metadata.labels["flyte-recorder/recorded"]),
      databaseDown: Effect.zipRight(proxy.refuse, proxy.cut),
      databaseUp: proxy.accept
    }
  })

const client = (url) => createClient(RunService, createConnectTransport({ baseUrl: url, httpVersion: "1.1" }))
const saw = (recorder, text) => soon(recorder.output, expect.stringContaining(text))

describe.each(["serve", "connect", "rpc"])("recording with %s", (placement) => {
  const test = (title, body) =>
    it.scopedLive(title, () => Effect.flatMap(setUp(placement), (world) => Effect.gen(() => body(world))))

  test("actions added while the database is down appear, with or without later events, also on an open stream", function* (world) {
    const recorder = yield* world.start()
    const stream = client((world.remote ?? recorder).url).watchRunDetails({ runId: runIdentifier(actionId()) })
    const finished = yield* Stream.fromAsyncIterable(stream, (error) => error).pipe(
      Stream.filter(({ details }) => details.action.status.phase === phaseNumber("SUCCEEDED")),
      Stream.runHead,
      Effect.fork
    )
    yield* Effect.all([
      world.databaseDown,
      world.create(["a0", "quiet", "later"], "RUNNING"),
      saw(recorder, "A report failed")
    ])
    yield* Effect.all([
      world.set("a0", "SUCCEEDED"),
      Effect.flip(answersOk(`${recorder.url}/readyz`)),
      answersOk(`${recorder.url}/healthz`)
    ])
    yield* Effect.all([world.databaseUp, world.set("later", "FAILED")])
    yield* soon(world.phases, { a0: "SUCCEEDED", quiet: "RUNNING", later: "FAILED" })
    expect(Option.getOrThrow(yield* Fiber.join(finished)).details.action.spec.value.taskTemplate.type).toBe("python")
    expect((yield* recorder.output).match(/A report failed/g)).toHaveLength(1)
  })

  test("a deleted row is whole again after the next update, or with no event after the sweep", function* (world) {
    const whole = query(
      world.database,
      "select name, task_name, action_spec, detailed_info, created_at from actions order by name"
    )
    const first = yield* world.start()
    yield* Effect.all([
      world.create(["a0"], "RUNNING"),
      world.taskActions.create(conditionAction({ signal: "go", signalledBy: "ada" }))
    ])
    yield* soon(world.phases, { a0: "RUNNING", approval: "SUCCEEDED" })
    const before = yield* whole
    yield* Effect.all([
      query(world.database, "delete from actions where name = 'a0'"),
      world.set("a0", "SUCCEEDED"),
      soon(whole, before)
    ])
    yield* Effect.all([
      first.stop,
      world.start(["--sweep-interval", "1s"]),
      query(world.database, "delete from actions"),
      soon(whole, before)
    ])
    expect(yield* world.phases).toEqual({ a0: "SUCCEEDED", approval: "SUCCEEDED" })
  })

  test("rejected writes are logged and tried again, hold up no other action, and earn no receipt", function* (world) {
    const recorder = yield* world.start(["--receipt", "own", "--shards", "1"])
    yield* query(
      world.database,
      "alter table actions add constraint refuse check (name <> 'unborn' and (name <> 'stuck' or phase = 4))"
    )
    yield* Effect.all([
      world.create(["stuck"], "RUNNING"),
      soon(world.phases, { stuck: "RUNNING" }),
      world.set("stuck", "SUCCEEDED")
    ])
    yield* Effect.all([world.create(["unborn", "fine"], "SUCCEEDED"), soon(world.receipt("fine"), "true")])
    yield* Effect.all([saw(recorder, '"error":"RecordRejected"'), saw(recorder, '"error":"VerificationFailed"')])
    expect(yield* Effect.all([world.phases, world.receipt("stuck"), world.receipt("unborn")])).toEqual([
      { stuck: "RUNNING", fine: "SUCCEEDED" },
      undefined,
      undefined
    ])
    yield* query(world.database, "alter table actions drop constraint refuse")
    yield* soon(Effect.all([world.receipt("stuck"), world.receipt("unborn")]), ["true", "true"])
    expect(yield* world.phases).toEqual(all(["stuck", "unborn", "fine"], "SUCCEEDED"))
  })

  test("a start records what is older than the install, what changed while stopped, and what vanished", function* (world) {
    const [old, changing] = [names("old", 50), names("changing", 50)]
    yield* Effect.all([world.create(old, "SUCCEEDED"), world.create([...changing, "vanishing"], "RUNNING")])
    const recorder = yield* world.start()
    yield* soon(world.phases, { ...all(old, "SUCCEEDED"), ...all([...changing, "vanishing"], "RUNNING") })
    yield* recorder.stop
    expect(yield* Effect.flatMap(recorder.child, ({ exited }) => exited)).toBe(0)
    yield* Effect.forEach(changing, (name) => world.set(name, "FAILED"), { concurrency: 8 })
    yield* Effect.all([
      world.taskActions.delete("run1-vanishing"),
      world.taskActions.delete("run1-old0"),
      recorder.restart
    ])
    yield* soon(world.phases, { ...all(old, "SUCCEEDED"), ...all(changing, "FAILED"), vanishing: "ABORTED" })
    expect(yield* query(world.database, "select abort_reason from actions where phase = 7")).toEqual([
      { abort_reason: expect.stringContaining("vanished") }
    ])
  })

  if (placement !== "serve") {
    test("actions added while the run service is down appear when it is back", function* (world) {
      const watcher = yield* world.start()
      yield* Effect.all([
        world.remote.kill,
        world.create(["a0"], "SUCCEEDED"),
        saw(watcher, "A report failed"),
        world.remote.restart
      ])
      yield* soon(world.phases, { a0: "SUCCEEDED" })
    })
    return
  }

  test("a kill in the middle of a database outage loses none of the actions that finish in it", function* (world) {
    const [early, late] = [names("early", 50), names("late", 50)]
    const first = yield* world.start()
    yield* Effect.all([world.databaseDown, world.create(early, "SUCCEEDED"), first.kill])
    yield* Effect.all([world.start([], { until: "/healthz" }), world.create(late, "SUCCEEDED"), world.databaseUp])
    yield* soon(world.phases, all([...early, ...late], "SUCCEEDED"))
  })

  test("a parent and its children that are deleted before their turn are stored, each in its own phase", function* (world) {
    const [done, live] = [names("done", 25), ["a0", ...names("live", 25)]]
    yield* Effect.all([
      world.start(),
      world.databaseDown,
      world.create(live, "RUNNING"),
      world.create(done, "SUCCEEDED")
    ])
    yield* Effect.all([world.taskActions.deleteAll, world.databaseUp])
    yield* soon(world.phases, { ...all(done, "SUCCEEDED"), ...all(live, "ABORTED") })
    expect(yield* query(world.database, "select distinct task_name from actions")).toEqual([
      { task_name: "example.main" }
    ])
  })

  test("a retry moves the row to the next attempt, and a new object of the same name gets no receipt", function* (world) {
    const state = query(world.database, "select phase, attempts from actions where name = 'a0'")
    yield* Effect.all([
      world.start(["--receipt", "own"]),
      world.create(["a0"], "RUNNING"),
      soon(state, [{ phase: 4, attempts: 1 }])
    ])
    yield* Effect.all([
      world.set("a0", "QUEUED", { attempts: 2 }),
      soon(state, [{ phase: 1, attempts: 2 }]),
      world.databaseDown
    ])
    yield* Effect.all([
      world.set("a0", "SUCCEEDED", { attempts: 2 }),
      world.taskActions.delete("run1-a0"),
      world.create(["a0"], undefined)
    ])
    yield* Effect.all([
      world.databaseUp,
      soon(state, [{ phase: 5, attempts: 2 }]),
      world.create(["marker"], "SUCCEEDED"),
      soon(world.receipt("marker"), "true")
    ])
    expect(yield* world.receipt("a0")).toBeUndefined()
  })

  test("an error near the size cap of a TaskAction is stored cut", function* (world) {
    const recorder = yield* world.start()
    yield* Effect.all([
      world.create(["a0"], "FAILED", { error: "x".repeat(1_200_000) }),
      soon(world.phases, { a0: "FAILED" })
    ])
    const { details } = yield* Effect.promise(() =>
      client(recorder.url).getRunDetails({ runId: runIdentifier(actionId()) })
    )
    expect(details.action.result.value.message).toMatch(/x\n\[truncated from 1200000 bytes]$/)
  })
})
