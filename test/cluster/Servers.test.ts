import { expect, it } from "@effect/vitest"
import { Effect, Fiber, Option } from "effect"
import * as ApiServer from "../support/servers/ApiServer.js"
import * as KubeClient from "../support/servers/KubeClient.js"
import * as Postgres from "../support/servers/Postgres.js"
import * as Process from "../support/servers/Process.js"
import * as Proxy from "../support/servers/Proxy.js"
import { freshDatabase, freshNamespace, servers } from "../support/servers/Shared.js"

it.scoped("a server that ends before it is ready fails with its output", () =>
  Effect.gen(function* () {
    const command = { command: "sh", args: ["-c", "echo no such flag >&2; exit 3"] }
    const error = yield* Effect.flip(Process.serve(command, Effect.fail("not yet")))
    expect(error.message).toMatch(/ended with 3[^]*no such flag/)
  })
)

it.effect("a child ends with its scope", () =>
  Effect.gen(function* () {
    const child = yield* Effect.scoped(Process.spawn({ command: "sleep", args: ["60"] }))
    expect(yield* child.exited).toBe("SIGTERM")
  })
)

it.scoped("Postgres recovers its commits after a crash", () =>
  Effect.gen(function* () {
    const postgres = yield* Postgres.start()
    yield* Postgres.query(postgres.url, "create table kept as select 1 as n")
    yield* postgres.crash
    expect((yield* Effect.flip(Postgres.query(postgres.url, "select 1"))).message).toContain("ECONNREFUSED")
    yield* postgres.restart
    expect(yield* Postgres.query(postgres.url, "select n from kept")).toEqual([{ n: 1 }])
    expect(yield* (yield* postgres.child).output).toContain("automatic recovery")
  })
)

it.scopedLive("the proxy refuses, freezes and cuts connections", () =>
  Effect.gen(function* () {
    const url = yield* freshDatabase
    const proxy = yield* Proxy.start(Number(new URL(url).port), { delayMillis: 2 })
    const select = Postgres.query(proxy.through(url), "select 1 as n")
    yield* proxy.refuse
    expect((yield* Effect.flip(select)).message).toContain("ECONNREFUSED")
    yield* proxy.accept

    const startFrozen = proxy.freeze.pipe(Effect.zipRight(Effect.fork(select)), Effect.zipLeft(Effect.sleep(200)))
    const held = yield* startFrozen
    expect(yield* Fiber.poll(held)).toEqual(Option.none())
    yield* proxy.thaw
    expect(yield* Fiber.join(held)).toEqual([{ n: 1 }])

    const doomed = yield* startFrozen
    yield* proxy.cut
    expect((yield* Effect.flip(Fiber.join(doomed))).message).toContain("ECONNRESET")
  })
)

it.scoped("TaskActions keep their status, and an account without a role may not read them", () =>
  Effect.gen(function* () {
    const { client, namespace, taskActions } = yield* freshNamespace
    yield* taskActions.createAll(["a", "b"].map((name) => ({ metadata: { name }, status: { attempts: 1 } })))
    yield* taskActions.delete("a")
    expect(yield* taskActions.list()).toMatchObject([{ metadata: { name: "b" }, status: { attempts: 1 } }])

    const token = yield* client.createServiceAccount(namespace, "nobody")
    const nobody = yield* KubeClient.make({ ...(yield* servers).apiServer, token })
    expect(yield* Effect.flip(nobody.taskActions(namespace).list())).toMatchObject({ status: 403 })
  })
)

it.scoped("a compacted and restarted API server keeps its objects and forgets their history", () =>
  Effect.gen(function* () {
    const { client, compact, restart } = yield* ApiServer.start()
    const { metadata } = yield* client.taskActions("default").create({ metadata: { name: "a" } })
    yield* compact
    yield* restart
    expect((yield* client.taskActions("default").get("a")).metadata.uid).toBe(metadata.uid)
    const past = `${KubeClient.taskActionsPath()}?resourceVersionMatch=Exact&resourceVersion=${metadata.resourceVersion}`
    expect(yield* Effect.flip(client.request("GET", past))).toMatchObject({ status: 410 })
  })
)
