import { Chunk, Context, Effect, FiberSet, Stream } from "effect"
import { once } from "node:events"
import * as Http from "node:http"
import type { AddressInfo } from "node:net"
import * as Path from "node:path"
import { json } from "node:stream/consumers"
import * as MemoryCluster from "../../src/layers/memory/MemoryCluster.js"
import { Cluster, type ListPage } from "../../src/services/Cluster.js"
import * as Process from "./servers/Process.js"

/** One call that the mock received. A `version` call is a list of nothing, which asks for the latest version. */
export interface Call {
  readonly verb: "list" | "version" | "watch" | "get" | "patch" | "namespace"
  readonly query: Readonly<Record<string, string>>
  readonly token: string | undefined
  /** The same number for calls that shared a connection. */
  readonly connection: number | undefined
}

/** Answers a call in place of the mock. One that does nothing leaves the connection silent. */
export type Script = (response: Http.ServerResponse) => unknown

/** Kubernetes' account of a failure. */
export const status = (code: number, message = "", details?: object) => ({ kind: "Status", code, message, details })

/** Answers with a status code and JSON. */
export const reply =
  (code: number, body: unknown = status(code)): Script =>
  (response) =>
    response.writeHead(code, { "content-type": "application/json" }).end(JSON.stringify(body))

/** A line of a watch. */
export const line = (type: string, object: unknown) => `${JSON.stringify({ type, object })}\n`

/** Accepts a watch and then sends nothing, not even its end. */
export const silence: Script = (response) => response.flushHeaders()

/** Resets the connection. */
export const reset: Script = (response) => response.socket?.resetAndDestroy()

/** Writes a kubeconfig for a server, with other fields for its cluster and user, and gives its path. */
export const writeKubeconfig = (directory: string, cluster: object, user: object = {}, name = "kubeconfig") =>
  Process.writeFile(
    Path.join(directory, name),
    JSON.stringify({
      "current-context": name,
      clusters: [{ name, cluster }],
      users: [{ name, user }],
      contexts: [{ name, context: { cluster: name, user: name } }]
    })
  )

const callOf = (request: Http.IncomingMessage) => {
  const url = new URL(request.url ?? "", "http://mock")
  const query = Object.fromEntries(url.searchParams)
  const name = /taskactions\/(.+)/.exec(url.pathname)?.[1]
  const ofCollection = query.watch ? "watch" : query.fieldSelector ? "version" : "list"
  const ofObject = request.method === "PATCH" ? "patch" : "get"
  const verb = url.pathname.startsWith("/api/") ? "namespace" : name ? ofObject : ofCollection
  const token = request.headers.authorization?.replace("Bearer ", "")
  const call: Call = { verb, query, token, connection: request.socket.remotePort }
  return { call, name: decodeURIComponent(name ?? "") }
}

/** Serves a cluster in memory as an API server would, on a loopback port. It never answers a list without a limit. */
export const start = Effect.gen(function* () {
  const memory = MemoryCluster.make({ pageSize: Number.MAX_SAFE_INTEGER })
  const cluster = Context.get(memory, Cluster)
  const calls: Array<Call> = []
  const scripts: Array<{ readonly matches: (call: Call) => boolean; readonly script: Script }> = []
  const lists = new Map<string, ListPage>()
  const watches = new Set<Http.ServerResponse>()
  let acceptedToken = "first-token"

  const list = (query: Call["query"]) =>
    Effect.gen(function* () {
      if (query.limit === undefined) return silence
      const [version = "", offset = "0"] = query.continue?.split(":") ?? []
      const whole = lists.get(version) ?? Chunk.unsafeHead(yield* Stream.runCollect(cluster.list))
      const { objects, resourceVersion } = whole
      const end = Number(offset) + Number(query.limit)
      const isLast = query.fieldSelector !== undefined || end >= objects.length
      if (!isLast) lists.set(resourceVersion, whole)
      const items = query.fieldSelector === undefined ? objects.slice(Number(offset), end) : []
      return reply(200, { items, metadata: { resourceVersion, continue: isLast ? "" : `${resourceVersion}:${end}` } })
    })

  const watch = (query: Call["query"], response: Http.ServerResponse) =>
    Effect.suspend(() => {
      response.flushHeaders()
      return cluster.watch(query.resourceVersion ?? "").pipe(
        Stream.runForEach(({ object, type }) =>
          Effect.sync(() => response.write(line(type === "deleted" ? "DELETED" : "MODIFIED", object)))
        ),
        Effect.timeoutOption(Number(query.timeoutSeconds) * 1000),
        Effect.match({
          onSuccess: () => "",
          onFailure: (error) => line("ERROR", status(error._tag === "VersionExpired" ? 410 : 500))
        }),
        Effect.map((last) => () => response.end(last))
      )
    })

  const answer = (request: Http.IncomingMessage, response: Http.ServerResponse) =>
    Effect.gen(function* () {
      const { call, name } = callOf(request)
      calls.push(call)
      if (call.token !== acceptedToken) return reply(401, status(401, "Unauthorized"))
      if (call.verb === "watch") watches.add(response.once("close", () => watches.delete(response)))
      const scripted = scripts.findIndex(({ matches }) => matches(call))
      if (scripted >= 0) return scripts.splice(scripted, 1)[0].script
      if (call.verb === "namespace") return reply(200, { metadata: { uid: yield* cluster.identity } })
      if (call.verb === "watch") return yield* watch(call.query, response)
      if (call.verb === "list" || call.verb === "version") return yield* list(call.query)
      const found = (yield* cluster.get(name)) as MemoryCluster.StoredObject | undefined
      if (found === undefined) return reply(404, status(404, "not found", { name, kind: "taskactions" }))
      if (call.verb === "get") return reply(200, found)
      const { metadata } = (yield* Effect.promise(() => json(request))) as MemoryCluster.StoredObject
      if (metadata.uid !== undefined && metadata.uid !== found.metadata.uid) return reply(422)
      yield* cluster.label(found.metadata, metadata.labels)
      return reply(200, yield* cluster.get(name))
    }).pipe(
      Effect.orElseSucceed(() => reply(503)),
      Effect.map((script) => script(response))
    )

  const run = yield* FiberSet.makeRuntime()
  const server = Http.createServer((request, response) => void run(answer(request, response)))
  yield* Effect.acquireRelease(
    Effect.promise(() => once(server.listen(0, Process.LOOPBACK), "listening")),
    () => Effect.sync(() => server.close().closeAllConnections())
  )
  const url = `http://${Process.LOOPBACK}:${(server.address() as AddressInfo).port}`
  const directory = yield* Process.temporaryDirectory("mock")
  const writeToken = (token: string) => Process.writeFile(Path.join(directory, "token"), `${token}\n`)
  yield* writeToken(acceptedToken)

  return {
    url,
    /** Holds `kubeconfig` and the file `token` that it names. */
    directory,
    kubeconfig: yield* writeKubeconfig(directory, { server: url }, { tokenFile: "token" }),
    controls: Context.get(memory, MemoryCluster.MemoryCluster),
    /** The calls so far, of one verb or of all. */
    calls: (verb?: Call["verb"]) => calls.filter((call) => verb === undefined || call.verb === verb),
    openWatches: () => watches.size,
    /** Has the script answer the next call that matches, once. */
    next: (when: Call["verb"] | ((call: Call) => boolean), script: Script) =>
      Effect.sync(() => {
        scripts.push({ matches: typeof when === "string" ? (call) => call.verb === when : when, script })
      }),
    clearScripts: Effect.sync(() => void scripts.splice(0)),
    resetWatches: Effect.sync(() => watches.forEach(reset)),
    /** Refuses every other token from now on. */
    acceptToken: (token: string) => Effect.sync(() => void (acceptedToken = token)),
    writeToken
  }
})

/** What `start` gives. */
export type MockApiServer = Effect.Effect.Success<typeof start>
