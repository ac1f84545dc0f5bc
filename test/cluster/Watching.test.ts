import { expect, it } from "@effect/vitest"
import { Array as Arr, Effect } from "effect"
import { taskAction } from "../../src/layers/memory/TaskActionBuilder.js"
import * as ApiServer from "../support/servers/ApiServer.js"
import * as Proxy from "../support/servers/Proxy.js"
import { freshNamespace } from "../support/servers/Shared.js"
import { until, watchingServer } from "../support/WatchingServer.js"

const throughProxy = ({ client, namespace, port }) =>
  Effect.gen(function* () {
    const proxy = yield* Proxy.start(port)
    const kubeconfig = yield* client.kubeconfig({ port: proxy.port })
    const recorder = yield* watchingServer({ namespace, kubeconfig, watchSeconds: 3 })
    const { status } = yield* recorder.start
    const finish = (name) => client.taskActions(namespace).create(taskAction({ name, phase: "SUCCEEDED" }))
    const recorded = (name) => until(recorder.rows, (rows) => expect(rows[name]).toBe("SUCCEEDED"))
    yield* until(status, ({ lastSweep }) => expect(lastSweep).toBeDefined())
    yield* Effect.zipRight(finish("first"), recorded("first"))
    const sweptAt = Effect.map(status, ({ lastSweep }) => lastSweep.finishedAt)
    return { ...recorder, proxy, status, finish, recorded, sweptAt, firstSweptAt: yield* sweptAt }
  })

it.scopedLive("a frozen connection shows as staleness, and its changes are stored after the thaw", () =>
  Effect.gen(function* () {
    const { finish, proxy, recorded, status } = yield* Effect.flatMap(freshNamespace, throughProxy)
    yield* Effect.zipRight(proxy.freeze, finish("missed"))
    yield* until(status, ({ stalenessMs }) => expect(stalenessMs).toBeGreaterThan(5_000))
    yield* Effect.zipRight(proxy.thaw, recorded("missed"))
  })
)

it.scopedLive("twenty resets lose nothing and cause no new list", () =>
  Effect.gen(function* () {
    const { finish, firstSweptAt, proxy, recorded, sweptAt } = yield* Effect.flatMap(freshNamespace, throughProxy)
    const names = Arr.makeBy(20, (index) => `n${index}`)
    yield* Effect.forEach(names, (name) => Effect.all([proxy.cut, finish(name), Effect.sleep(100)]))
    yield* Effect.forEach(names, recorded)
    expect(yield* sweptAt).toBe(firstSweptAt)
  })
)

it.scopedLive("a compaction during a gap leads to a new list, and no write is repeated", () =>
  Effect.gen(function* () {
    const server = yield* ApiServer.start({ flags: ["--watch-cache=false"] })
    const { finish, firstSweptAt, proxy, recorded, sweptAt, writes } = yield* throughProxy({
      ...server,
      namespace: "default"
    })
    const before = yield* writes
    yield* Effect.all([proxy.refuse, proxy.cut, finish("missed"), server.compact, proxy.accept, recorded("missed")])
    yield* until(sweptAt, (time) => expect(time).toBeGreaterThan(firstSweptAt))
    expect((yield* writes).slice(before.length)).toMatchObject([{ method: "record", id: { name: "missed" } }])
  })
)
