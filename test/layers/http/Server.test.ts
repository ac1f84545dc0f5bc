import { once } from "node:events"
import { copyFileSync, writeFileSync } from "node:fs"
import { describe, expect, it } from "@effect/vitest"
import { Effect, Exit, Fiber, Scope } from "effect"
import { healthRoutes } from "../../../src/layers/http/Health.js"
import * as Server from "../../../src/layers/http/Server.js"
import { eventually, temporaryDirectory } from "../../support/servers/Process.js"
import * as Proxy from "../../support/servers/Proxy.js"
import { writeCertificate } from "./Certificate.js"
import { answer, begin, closed, send, session, socket, versions } from "./Clients.js"

const route = (path, handle) => ({ matches: (asked) => asked === path, permission: "read", handle })
const large = 24 * 1024 * 1024
const routes = [
  route("/version", (request, response) => request.resume().on("end", () => response.end(request.httpVersion))),
  route("/large", (_, response) => response.end(Buffer.alloc(large, "x"))),
  route("/never", (_, response) => response.write("started")),
  route("/throw", () => JSON.parse("secret")),
  route("/echo", (request, response, call) => {
    call.keepOpen({ duplex: true })
    request.pipe(response)
  }),
  route("/stream", (request, response, call) => {
    call.keepOpen()
    request.resume()
    response.write("first")
  })
]
const start = (options = {}) => Server.make({ port: 0, routes, ...options })
const certificate = (name = "first") =>
  Effect.map(temporaryDirectory("tls"), (directory) => writeCertificate(directory, name))
const http2Preface = "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\x04\0\0\0\0\0"

/** Writes a byte at a time, so that no inactivity timer would fire. */
const trickle = (writable) =>
  Effect.forkScoped(
    Effect.forever(
      Effect.delay(
        Effect.sync(() => writable.write("x")),
        20
      )
    )
  )

describe.each(versions)("over %s", (version) => {
  it.scopedLive("answers in plain text and over TLS", () =>
    Effect.gen(function* () {
      const tls = yield* certificate()
      for (const { url } of [yield* start(), yield* start({ tls })]) {
        expect((yield* send(version, `${url}/version`, tls)).text).toBe(version === "HTTP/2" ? "2.0" : "1.1")
        expect((yield* send(version, `${url}/nothing`, tls)).status).toBe(404)
      }
    })
  )

  it.scopedLive("survives a handler that throws, and a malformed Host", () =>
    Effect.gen(function* () {
      const { url } = yield* start()
      const thrown = yield* send(version, `${url}/throw`)
      expect(thrown.status).toBe(500)
      expect(thrown.text).not.toContain("secret")
      expect((yield* send(version, `${url}/version`, { headers: { host: "a:b:c" } })).status).toBe(400)
    })
  )

  it.scopedLive.each(["/version", "/stream", "/nothing"])("cuts a slow body sent to %s", (path) =>
    Effect.gen(function* () {
      const { url } = yield* start({ limits: { bodyMs: 200 } })
      const { request } = yield* begin(version, url + path)
      request.resume?.()
      yield* trickle(request)
      yield* closed(request)
      expect((yield* send(version, `${url}/version`)).status).toBe(200)
    })
  )

  it.scopedLive("cuts a unary call that never ends", () =>
    Effect.gen(function* () {
      const { url } = yield* start({ limits: { unaryMs: 200, bodyMs: 200 } })
      const call = yield* begin(version, `${url}/never`)
      call.request.end()
      const { body } = yield* call.head
      yield* closed(body.on("error", () => {}).resume())
      expect(version === "HTTP/2" ? body.rstCode === 8 : !body.complete).toBe(true)
    })
  )

  it.scopedLive("keeps idle streams open past every limit", () =>
    Effect.gen(function* () {
      const limits = { headersMs: 300, bodyMs: 300, unaryMs: 300, idleMs: 300, pingMs: 300 }
      const { url } = yield* start({ limits })
      const [echo, stream] = [yield* begin(version, `${url}/echo`), yield* begin(version, `${url}/stream`)]
      echo.request.write("early ")
      stream.request.end()
      const { body } = yield* stream.head
      body.resume()
      yield* Effect.sleep(1_500)
      echo.request.end("late")
      expect((yield* answer(echo)).text).toBe("early late")
      expect(body.destroyed).toBe(false)
    })
  )

  it.scopedLive("lets a unary call finish at shutdown, and accepts no more", () =>
    Effect.gen(function* () {
      const scope = yield* Scope.make()
      const held = []
      const server = yield* Scope.extend(
        start({ routes: [route("/held", (_, response) => held.push(response))] }),
        scope
      )
      const call = yield* Effect.fork(send(version, `${server.url}/held`))
      yield* eventually(Effect.try(() => expect(held).toHaveLength(1)))
      const closing = yield* Effect.fork(Scope.close(scope, Exit.void))
      yield* Effect.sleep(400)
      expect((yield* Effect.flip(send("HTTP/1.1", server.url))).cause.code).toBe("ECONNREFUSED")
      held[0].end("done")
      expect((yield* Fiber.join(call)).text).toBe("done")
      yield* Fiber.join(closing)
    })
  )

  it.scopedLive.each([
    { what: "streams and idle connections", path: "/stream", drainMs: 600_000 },
    { what: "a unary call past the drain limit", path: "/never", drainMs: 100 }
  ])("does not let $what hold up shutdown", ({ path, drainMs }) =>
    Effect.gen(function* () {
      const scope = yield* Scope.make()
      const { url, port } = yield* Scope.extend(start({ limits: { drainMs, headersMs: 600_000 } }), scope)
      const silent = yield* socket(port)
      const [open, idle] = [yield* begin(version, url + path), yield* begin(version, `${url}/version`)]
      open.request.end()
      idle.request.end()
      yield* answer(idle)
      const { body } = yield* open.head
      yield* Scope.close(scope, Exit.void)
      yield* closed(body.on("error", () => {}).resume())
      yield* closed(silent)
      expect(silent.bytesRead).toBe(0)
    })
  )
})

it.scopedLive.each([
  ["sends nothing", ""],
  ["stops inside the HTTP/2 preface", "PR"],
  ["opens HTTP/2 and asks nothing", http2Preface]
])("closes a connection that %s", ([, sent]) =>
  Effect.gen(function* () {
    const { port, url } = yield* start({ limits: { headersMs: 200 } })
    yield* closed(yield* socket(port, sent))
    expect((yield* send("HTTP/2", `${url}/version`)).status).toBe(200)
  })
)

it.scopedLive("closes an HTTP/1.1 connection whose second request has slow headers", () =>
  Effect.gen(function* () {
    const { port } = yield* start({ limits: { headersMs: 300 } })
    const connection = yield* socket(port, "GET /version HTTP/1.1\r\nhost: localhost\r\n\r\n")
    const [first] = yield* Effect.promise(() => once(connection, "data"))
    expect(String(first)).toContain("Keep-Alive: timeout=620")
    connection.write("GET /version HTTP/1.1\r\nslow: ")
    yield* trickle(connection)
    yield* closed(connection)
  })
)

it.scopedLive("closes an HTTP/2 connection that has been idle too long", () =>
  Effect.gen(function* () {
    const { url } = yield* start({ limits: { idleMs: 200, bodyMs: 200 } })
    const connection = yield* session(url)
    connection.request({ ":path": "/version" }).resume()
    const [code] = yield* Effect.promise(() => once(connection, "goaway"))
    expect(code).toBe(0)
  })
)

it.scopedLive("notices that the peer of an idle HTTP/2 stream is gone", () =>
  Effect.gen(function* () {
    const gone = []
    const watched = route("/", (_, response, call) => {
      call.keepOpen()
      response.on("close", () => gone.push(true)).write("first")
    })
    const { port } = yield* start({ routes: [watched], limits: { pingMs: 200 } })
    const proxy = yield* Proxy.start(port)
    yield* (yield* begin("HTTP/2", `http://127.0.0.1:${proxy.port}/`, { method: "GET" })).head
    yield* proxy.freeze
    yield* eventually(Effect.try(() => expect(gone).toEqual([true])))
  })
)

it.scopedLive("caps connections and HTTP/2 streams", () =>
  Effect.gen(function* () {
    const { url, port } = yield* start({ limits: { connections: 1, streamsPerConnection: 7, headersMs: 600_000 } })
    const connection = yield* session(url)
    const [settings] = yield* Effect.promise(() => once(connection, "remoteSettings"))
    expect(settings).toMatchObject({ maxConcurrentStreams: 7, initialWindowSize: 1024 * 1024 })
    yield* closed(yield* socket(port))
    yield* eventually(Effect.try(() => expect(connection.state.remoteWindowSize).toBe(16 * 1024 * 1024)))
  })
)

it.scopedLive("takes new HTTP/2 streams while a large reply waits for its reader", () =>
  Effect.gen(function* () {
    const connection = yield* session((yield* start()).url)
    for (const path of ["/large", "/version"]) {
      const [headers] = yield* Effect.promise(() => once(connection.request({ ":path": path }), "response"))
      expect(headers[":status"]).toBe(200)
    }
  })
)

it.scopedLive("names a port that is taken or impossible", () =>
  Effect.gen(function* () {
    const { port } = yield* start()
    expect(yield* Effect.flip(start({ port }))).toMatchObject({
      _tag: "ServerSetupFailed",
      message: expect.stringMatching(new RegExp(`127.0.0.1:${port}.*EADDRINUSE`))
    })
    expect((yield* Effect.flip(start({ port: 70_000 }))).message).toContain("70000")
  })
)

it.scopedLive("answers probes whatever their Host, and gives no reason", () =>
  Effect.gen(function* () {
    let ready = Effect.succeed(true)
    const { url } = yield* start({ routes: yield* healthRoutes(Effect.suspend(() => ready)) })
    const probe = (version, path) => send(version, url + path, { headers: { host: "10.1.2.3:8090" } })
    for (const version of versions) expect((yield* probe(version, "/readyz")).status).toBe(200)
    for (ready of [Effect.succeed(false), Effect.die("password"), Effect.never]) {
      expect(yield* probe("HTTP/1.1", "/readyz")).toMatchObject({ status: 503, text: "not ready\n" })
      expect(yield* probe("HTTP/2", "/healthz")).toMatchObject({ status: 200, text: "ok\n" })
    }
  })
)

describe("with TLS", () => {
  it.scopedLive("refuses plain text, and closes a silent handshake", () =>
    Effect.gen(function* () {
      const { port } = yield* start({ tls: yield* certificate(), limits: { headersMs: 200 } })
      for (const version of versions) {
        expect(
          yield* Effect.isFailure(send(version, `http://127.0.0.1:${port}/version`).pipe(Effect.timeout(2_000)))
        ).toBe(true)
      }
      yield* closed(yield* socket(port))
    })
  )

  it.scopedLive("picks up a new certificate, and keeps the old one while the pair does not match", () =>
    Effect.gen(function* () {
      const [tls, next] = [yield* certificate(), yield* certificate("second")]
      const { url } = yield* start({ tls })
      copyFileSync(next.certFile, tls.certFile)
      yield* Effect.sleep(200)
      expect((yield* send("HTTP/1.1", `${url}/version`, tls)).status).toBe(200)
      copyFileSync(next.keyFile, tls.keyFile)
      expect((yield* eventually(send("HTTP/1.1", `${url}/version`, next))).status).toBe(200)
    })
  )

  it.scopedLive("names a file that is missing, empty or of another pair", () =>
    Effect.gen(function* () {
      const [tls, other] = [yield* certificate(), yield* certificate()]
      writeFileSync(other.certFile, "")
      for (const change of [
        { keyFile: `${tls.keyFile}.gone` },
        { certFile: other.certFile },
        { keyFile: other.keyFile }
      ]) {
        expect(yield* Effect.flip(start({ tls: { ...tls, ...change } }))).toMatchObject({
          _tag: "ServerSetupFailed",
          message: expect.stringContaining(Object.values(change)[0])
        })
      }
    })
  )
})
