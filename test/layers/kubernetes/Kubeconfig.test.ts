import { expect, it } from "@effect/vitest"
import { ConfigProvider, Effect, TestClock } from "effect"
import { once } from "node:events"
import { mkdirSync } from "node:fs"
import * as Http from "node:http"
import * as Net from "node:net"
import * as Path from "node:path"
import * as KubernetesCluster from "../../../src/layers/kubernetes/KubernetesCluster.js"
import * as MockApiServer from "../../support/MockApiServer.js"
import * as Process from "../../support/servers/Process.js"

const { writeKubeconfig } = MockApiServer

const connect = (kubeconfig: string | undefined, environment: Record<string, string> = {}) =>
  KubernetesCluster.make({ namespace: "flyte", kubeconfig }).pipe(
    Effect.withConfigProvider(ConfigProvider.fromMap(new Map(Object.entries(environment))))
  )

it.scoped("a rotated token is read at once after a 401, and within a minute without one", () =>
  Effect.gen(function* () {
    const mock = yield* MockApiServer.start
    const cluster = yield* connect(mock.kubeconfig)
    const rotate = (token: string) => Effect.zip(mock.writeToken(token), mock.acceptToken(token))
    yield* Effect.all([
      rotate("second"),
      cluster.identity,
      rotate("third"),
      TestClock.adjust("1 minute"),
      cluster.identity
    ])
    expect(mock.calls().map((call) => call.token)).toEqual(["first-token", "second", "third"])
    yield* mock.acceptToken("fourth")
    const { message } = yield* Effect.flip(cluster.identity)
    expect(message).toContain("401")
    expect(message).not.toContain("third")
  })
)

it.scoped("a running client stays in its context, and keeps its credentials if the file breaks", () =>
  Effect.gen(function* () {
    const mock = yield* MockApiServer.start
    const other = yield* MockApiServer.start
    const user = { token: "first-token" }
    const elsewhere = yield* writeKubeconfig(mock.directory, { server: other.url }, user, "other")
    const chooser = yield* Process.writeFile(Path.join(mock.directory, "chooser"), "current-context: kubeconfig")
    const files = [chooser, Path.join(mock.directory, "absent"), elsewhere, mock.kubeconfig, other.kubeconfig]
    const cluster = yield* connect(undefined, { KUBECONFIG: files.join(Path.delimiter) })
    for (const text of ["current-context: other", "{"]) {
      yield* Effect.all([Process.writeFile(chooser, text), TestClock.adjust("1 minute"), cluster.identity])
    }
    expect([mock.calls().length, other.calls().length]).toEqual([2, 0])
  })
)

it.scoped("with no setting the kubeconfig is the one in the home directory, and none is an error", () =>
  Effect.gen(function* () {
    const mock = yield* MockApiServer.start
    const folder = Path.join(mock.directory, ".kube")
    const atHome = connect(undefined, { HOME: mock.directory })
    expect((yield* Effect.flip(atHome)).message).toContain(`no kubeconfig at ${Path.join(folder, "config")}`)
    mkdirSync(folder)
    yield* writeKubeconfig(folder, { server: mock.url }, { token: "first-token" }, "config")
    expect(yield* (yield* atHome).identity).toBe("memory")
  })
)

const server = `http://${Process.LOOPBACK}:1`
const printing = (text: string) => ({ exec: { command: process.execPath, args: ["-p", JSON.stringify(text)] } })

it.scoped.each([
  { cause: "current-context is not set", text: "" },
  { cause: "there is no context gone", text: "current-context: gone" },
  { cause: "indentation", text: "users:\n- user:\n    token: s3cret\n   name: x" },
  { cause: "not an http or https URL", cluster: { server: "localhost:6443" } },
  { cause: "ENOENT", user: { tokenFile: "absent" } },
  { cause: "did not print JSON", user: printing("s3cret") }
])("a bad kubeconfig is refused with its file and no secret: $cause", ({ cause, cluster, text, user }) =>
  Effect.gen(function* () {
    const file = yield* writeKubeconfig(yield* Process.temporaryDirectory("kubeconfig"), cluster ?? { server }, user)
    if (text !== undefined) yield* Process.writeFile(file, text)
    const { message } = yield* Effect.flip(connect(file))
    expect(message).toContain(file)
    expect(message).toContain(cause)
    expect(message).not.toContain("s3cret")
  })
)

it.scopedLive("a plugin's token is sent through the kubeconfig's proxy, over one tunnel", () =>
  Effect.gen(function* () {
    const mock = yield* MockApiServer.start
    const tunnels: Array<string | undefined> = []
    const proxy = Http.createServer().on("connect", (request, client) => {
      tunnels.push(request.url)
      const target = Net.connect(Number(new URL(mock.url).port), Process.LOOPBACK)
      client.write("HTTP/1.1 200 OK\r\n\r\n")
      client
        .on("error", () => target.destroy())
        .pipe(target.on("error", () => client.destroy()))
        .pipe(client)
    })
    yield* Effect.acquireRelease(
      Effect.promise(() => once(proxy.listen(0, Process.LOOPBACK), "listening")),
      () => Effect.sync(() => proxy.close())
    )
    const settings = {
      server: mock.url,
      "proxy-url": `http://${Process.LOOPBACK}:${(proxy.address() as Net.AddressInfo).port}`
    }
    const plugin = printing(JSON.stringify({ status: { token: "first-token" } }))
    const cluster = yield* connect(yield* writeKubeconfig(mock.directory, settings, plugin))
    expect(yield* Effect.replicateEffect(cluster.identity, 2)).toEqual(["memory", "memory"])
    expect(tunnels).toEqual([new URL(mock.url).host])
  })
)
