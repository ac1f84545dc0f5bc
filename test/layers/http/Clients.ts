import { once } from "node:events"
import { writeFileSync } from "node:fs"
import * as http from "node:http"
import * as http2 from "node:http2"
import * as https from "node:https"
import * as net from "node:net"
import { join } from "node:path"
import { text } from "node:stream/consumers"
import { Context, Effect, Layer } from "effect"
import * as RecorderServer from "../../../src/layers/http/RecorderServer.js"
import * as MemoryRepository from "../../../src/layers/memory/MemoryRepository.js"
import * as LocalRunService from "../../../src/services/LocalRunService.js"
import { RunService } from "../../../src/services/RunService.js"
import { taskRecord } from "../../support/Records.js"
import { temporaryDirectory } from "../../support/servers/Process.js"

export const versions = ["HTTP/1.1", "HTTP/2"] as const

const destroyedWithScope = (make) =>
  Effect.acquireRelease(
    Effect.sync(() => make().on("error", () => {})),
    (resource) => Effect.sync(() => resource.destroy())
  )

/** A bare connection that has sent this text. */
export const socket = (port: number, sent = "") =>
  destroyedWithScope(() => net.connect(port, "127.0.0.1").resume()).pipe(Effect.tap((socket) => socket.write(sent)))

export const session = (url: string, options = {}) => destroyedWithScope(() => http2.connect(url, options))

export const closed = (resource) =>
  Effect.async<void>(
    (resume) => void (resource.destroyed ? resume(Effect.void) : resource.once("close", () => resume(Effect.void)))
  )

/** Starts a request on a connection of its own, and leaves its body open. */
export const begin = (version, url: string, { method = "POST", headers = {}, ca = undefined } = {}) =>
  Effect.gen(function* () {
    if (version === "HTTP/1.1") {
      const request = yield* destroyedWithScope(() =>
        (url.startsWith("https") ? https : http).request(url, {
          method,
          headers,
          ca,
          agent: new (url.startsWith("https") ? https : http).Agent({ keepAlive: true })
        })
      )
      request.flushHeaders()
      const head = once(request, "response").then(([body]) => ({
        status: body.statusCode,
        headers: body.headers,
        body
      }))
      head.catch(() => {})
      return { request, head: Effect.tryPromise(() => head) }
    }
    const { host, ...rest } = headers
    const { origin, pathname } = new URL(url)
    const connection = yield* session(origin, { ca })
    const request = connection.request({
      ":method": method,
      ":path": pathname,
      ...(host && { ":authority": host }),
      ...rest
    })
    const head = once(request, "response").then(([headers]) => ({ status: headers[":status"], headers, body: request }))
    head.catch(() => {})
    return { request: request.on("error", () => {}), head: Effect.tryPromise(() => head) }
  })

/** The whole answer to a request that `begin` started. */
export const answer = ({ head }) =>
  Effect.flatMap(head, ({ body, ...rest }) => Effect.tryPromise(async () => ({ ...rest, text: await text(body) })))

/** One request and its answer. It is a POST if it has a body. */
export const send = (version, url: string, { body = undefined, ...options } = {}) =>
  Effect.gen(function* () {
    const call = yield* begin(version, url, { method: body === undefined ? "GET" : "POST", ...options })
    if (!call.request.writableEnded) call.request.end(body)
    return yield* answer(call)
  }).pipe(Effect.scoped)

export const bearer = (token?: string) => (token === undefined ? {} : { authorization: `Bearer ${token}` })

/** Access by the tokens `reader`, `writer` and `both`. */
export const tokenFiles = Effect.map(temporaryDirectory("tokens"), (directory) => {
  const [readTokenFile, writeTokenFile] = [join(directory, "read"), join(directory, "write")]
  writeFileSync(readTokenFile, "reader\nboth\n")
  writeFileSync(writeTokenFile, "writer both")
  return { readTokenFile, writeTokenFile, reloadInterval: 20 }
})

export const inMemory = Layer.provideMerge(LocalRunService.layer, MemoryRepository.layer)

/** The whole API over a run service in memory. `replace` swaps some of that service's methods. */
export const recorder = (options = {}, replace = (_runs: RunService["Type"]) => ({})) =>
  Effect.gen(function* () {
    const context = yield* Layer.build(Layer.fresh(inMemory))
    const runs = Context.get(context, RunService)
    const server = yield* Layer.build(RecorderServer.layer({ port: 0, ...options })).pipe(
      Effect.provide(Context.add(context, RunService, { ...runs, ...replace(runs) }))
    )
    return { ...Context.get(server, RecorderServer.RecorderServer), runs }
  })

export const id = { project: "p", domain: "d", run: "r1", name: "a0" }
export const record = taskRecord(id)
