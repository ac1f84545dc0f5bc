import { expect, it } from "@effect/vitest"
import { Effect, Stream } from "effect"
import { setTimeout } from "node:timers/promises"
import * as KubernetesCluster from "../../../src/layers/kubernetes/KubernetesCluster.js"
import { taskAction } from "../../../src/layers/memory/TaskActionBuilder.js"
import { clusterContract, collect } from "../../contract/ClusterContract.js"
import * as MockApiServer from "../../support/MockApiServer.js"

const { line, reply, reset, silence, status } = MockApiServer

const setUp = Effect.gen(function* () {
  const mock = yield* MockApiServer.start
  const options = { namespace: "flyte", kubeconfig: mock.kubeconfig, pageSize: 2, watchSeconds: 1 }
  return { mock, cluster: yield* KubernetesCluster.make(options) }
})

clusterContract(
  "the Kubernetes client on a mock",
  Effect.map(setUp, ({ cluster, mock }) => ({ cluster, create: mock.controls.apply, remove: mock.controls.remove }))
)

const object = { metadata: { name: "größe-😀", resourceVersion: "7" } }
const inStream = (text: string) => (response) => response.end(text)
const tooLarge = status(504, "Timeout", { causes: [{ reason: "ResourceVersionTooLarge" }] })

it.scopedLive.each([
  { answer: "HTTP 410", script: reply(410), tag: "VersionExpired" },
  { answer: "a 410 event", script: inStream(line("ERROR", status(410))), tag: "VersionExpired" },
  { answer: "a version that is too large", script: reply(504, tooLarge), tag: "VersionExpired" },
  { answer: "a 500 event", script: inStream(line("ERROR", status(500))), tag: "ClusterUnavailable" },
  { answer: "HTTP 429", script: reply(429), tag: "ClusterUnavailable" },
  { answer: "half an event", script: inStream(line("ADDED", object).slice(0, -3)), tag: "ClusterUnavailable" },
  { answer: "a reset", script: reset, tag: "ClusterUnavailable" },
  { answer: "headers and silence", script: silence, tag: "ClusterUnavailable" },
  { answer: "nothing", script: () => {}, tag: "ClusterUnavailable" }
])("a watch answered with $answer fails with $tag", ({ script, tag }) =>
  Effect.gen(function* () {
    const { cluster, mock } = yield* setUp
    yield* mock.next("watch", script)
    expect((yield* Effect.flip(collect(cluster.watch("1"))))._tag).toBe(tag)
  })
)

it.scopedLive("a watch delivers events split at any byte, bookmarks, and all that precedes an error", () =>
  Effect.gen(function* () {
    const { cluster, mock } = yield* setUp
    yield* mock.next("watch", async (response) => {
      for (const byte of Buffer.from(line("ADDED", object))) await setTimeout(1, response.write(Buffer.of(byte)))
      response.end(line("BOOKMARK", object) + line("ERROR", status(410)))
    })
    expect(yield* collect(Stream.either(cluster.watch("1")))).toMatchObject([
      { right: { type: "changed", object, resourceVersion: "7" } },
      { right: { type: "bookmark", resourceVersion: "7" } },
      { left: { _tag: "VersionExpired" } }
    ])
    expect(mock.calls("watch")[0].query).toMatchObject({ allowWatchBookmarks: "true", timeoutSeconds: "1" })
  })
)

it.scopedLive("a slow reader holds the server back and is not taken for silence", () =>
  Effect.gen(function* () {
    const { cluster, mock } = yield* setUp
    let unsent = () => 0
    yield* mock.next("watch", (response) => {
      unsent = () => response.writableLength
      response.end(line("ADDED", { ...object, padding: "x".repeat(100_000) }).repeat(300))
    })
    const stall = yield* Effect.once(Effect.map(Effect.sleep(1_600), () => expect(unsent()).toBeGreaterThan(0)))
    expect(yield* Stream.runCount(Stream.tap(cluster.watch("1"), () => stall))).toBe(300)
  })
)

it.scopedLive("calls share a connection, and go on when the server has closed it", () =>
  Effect.gen(function* () {
    const { cluster, mock } = yield* setUp
    yield* Effect.all([cluster.identity, collect(cluster.list), collect(cluster.watch("1")), cluster.get("none")])
    expect(new Set(mock.calls().map((call) => call.connection)).size).toBe(1)
    yield* mock.next("get", reset)
    expect(yield* cluster.get("none")).toBeUndefined()
  })
)

it.scopedLive("a stalled call takes the idle connections with it", () =>
  Effect.gen(function* () {
    const { cluster, mock } = yield* setUp
    yield* Effect.replicateEffect(cluster.identity, 3, { concurrency: 3 })
    const before = mock.calls().map((call) => call.connection)
    yield* mock.next("get", silence)
    expect((yield* Effect.flip(cluster.get("none"))).message).toContain("sent nothing for 1s")
    yield* cluster.identity
    expect(before).not.toContain(mock.calls().at(-1)?.connection)
  })
)

it.scopedLive("a list fails when a page token has expired", () =>
  Effect.gen(function* () {
    const { cluster, mock } = yield* setUp
    yield* Effect.forEach(["a", "b", "c"], (name) => mock.controls.apply(taskAction({ name })))
    yield* mock.next((call) => "continue" in call.query, reply(410))
    expect(yield* collect(Stream.either(cluster.list))).toMatchObject([
      { _tag: "Right" },
      { left: { _tag: "ClusterUnavailable", message: expect.stringContaining("expired") } }
    ])
  })
)

it.scopedLive.each([
  { script: reply(404, "404 page not found"), says: "CRD taskactions.flyte.org" },
  { script: reply(404, status(404, "", { name: "flyte", kind: "namespaces" })), says: "404" },
  { script: reply(403), says: "Bind a Role" },
  { script: reply(502, "Authorization: Bearer first-token"), says: "502" },
  { script: reply(200, "<html>Sign in</html>"), says: "not a Kubernetes API server" }
])("a read or a list that gets no answer about its objects fails with: $says", ({ says, script }) =>
  Effect.gen(function* () {
    const { cluster, mock } = yield* setUp
    yield* Effect.zip(mock.next("get", script), mock.next("list", script))
    for (const { message } of [yield* Effect.flip(cluster.get("flyte")), yield* Effect.flip(collect(cluster.list))]) {
      expect(message).toContain(says)
      expect(message).not.toContain("first-token")
    }
  })
)

it.scopedLive("a refused label is a failure while its object is there", () =>
  Effect.gen(function* () {
    const { cluster, mock } = yield* setUp
    const { metadata } = yield* mock.controls.apply(taskAction())
    yield* mock.next("patch", reply(422, status(422, "denied by a policy")))
    expect((yield* Effect.flip(cluster.label(metadata, { seen: "true" }))).message).toContain("denied by a policy")
  })
)
