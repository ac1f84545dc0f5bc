/** The protocols, on the wire. Connect's own server is the reference for what a request should get. */
import { create, toBinary } from "@bufbuild/protobuf"
import { encodeEnvelope } from "@connectrpc/connect/protocol"
import { connectNodeAdapter } from "@connectrpc/connect-node"
import { describe, expect, it } from "@effect/vitest"
import { Effect, FastCheck as fc, Stream } from "effect"
import { once } from "node:events"
import * as http from "node:http"
import * as http2 from "node:http2"
import { buffer } from "node:stream/consumers"
import { gunzipSync, gzipSync } from "node:zlib"
import { InternalRunService } from "../../../src/domain/idl/flyteidl2/workflow/internal_run_service_pb.js"
import { RunService } from "../../../src/domain/idl/flyteidl2/workflow/run_service_pb.js"
import * as Dispatch from "../../../src/layers/connect/Dispatch.js"
import { enveloped, Splitter } from "../../../src/layers/connect/Envelopes.js"
import { pipelined } from "../../../src/layers/connect/Pipeline.js"
import { rpcName, serverStream, unary } from "../../../src/layers/connect/Procedure.js"
import { listen } from "./Listen.js"

const { getActionDataURIs: get, watchClusterEvents: watch } = RunService.method
const { recordAction: write, updateActionStatusStream: duplex } = InternalRunService.method

/** Each echoes the action's name. The action "slow" is never answered, and "long" has a reply worth compressing. */
const echo = (id) => (id?.name === "long" ? "long".repeat(10_000) : (id?.name ?? ""))
const events = (id) => [1, 2].map((count) => ({ clusterEvents: [{ message: echo(id), count }] }))

const ours = Dispatch.make([
  unary(get, ({ actionId }) =>
    actionId?.name === "slow" ? Effect.never : Effect.succeed({ inputsUri: echo(actionId) })
  ),
  unary(write, ({ actionId }) => Effect.succeed({ actionId })),
  serverStream(watch, ({ id }) => (id?.name === "slow" ? Stream.never : Stream.fromIterable(events(id)))),
  pipelined(duplex, (messages) => Effect.succeed(messages.map(({ nonce }) => ({ nonce }))))
])

const reference = connectNodeAdapter({
  compressMinBytes: 16 * 1024,
  routes: (router) =>
    router
      .rpc(get, ({ actionId }) => ({ inputsUri: echo(actionId) }))
      .rpc(write, ({ actionId }) => ({ actionId }))
      .rpc(watch, async function* ({ id }) {
        yield* events(id)
      })
      .rpc(duplex, async function* (messages) {
        for await (const { nonce } of messages) yield { nonce }
      })
})

/** What a client would make of the answer: its status, its messages and its error's code. */
const outcomeOf = (headers, trailers, body: Buffer) => {
  const { ":status": status, "content-type": type = "" } = headers
  const show = (bytes) => bytes.toString(type.includes("json") ? "utf8" : "hex")
  if (!/grpc|connect/.test(type)) {
    const isGzip = headers["content-encoding"] === "gzip"
    const text = show(isGzip ? gunzipSync(body) : body)
    return status === 200 ? { status, type, isGzip, text } : { status, code: text && JSON.parse(text).code }
  }
  const splitter = new Splitter()
  splitter.add(body)
  const outcome = { status, messages: [], code: trailers["grpc-status"] }
  for (let envelope; (envelope = splitter.take());) {
    const { data, flags } = envelope
    if (flags === 2) outcome.code = JSON.parse(data).error?.code ?? "ok"
    else if (flags === 128) outcome.code = /grpc-status: (\d+)/.exec(data)[1]
    else outcome.messages.push([flags, show(flags === 1 ? gunzipSync(data) : data)])
  }
  return outcome
}

const ask = (handler, [method, headers, body = Buffer.alloc(0), query = ""]) =>
  Effect.flatMap(listen(handler, http2.createServer), ({ url }) =>
    Effect.promise(async () => {
      const session = http2.connect(url)
      const stream = session.request(
        { ":method": "POST", ":path": `/${rpcName(method)}${query}`, ...headers },
        { endStream: false }
      )
      const seen = { headers: {}, trailers: {} }
      stream.on("response", (all) => (seen.headers = all)).on("trailers", (all) => (seen.trailers = all))
      const reply = await buffer(stream.end(body))
      session.destroy()
      return outcomeOf(seen.headers, seen.trailers, reply)
    })
  )

const binary = (name) => toBinary(get.input, create(get.input, { actionId: { name } }))
const json = (name) => Buffer.from(JSON.stringify({ actionId: { name }, id: { name }, unknown: true }))
const nonce = (value) => toBinary(duplex.input, create(duplex.input, { nonce: BigInt(value) }))
const type = (name, rest = {}) => ({ "content-type": `application/${name}`, ...rest })
const framed = (bytes) => enveloped([bytes])
const zipped = (bytes) => enveloped([gzipSync(bytes)], 1)
const asGet = (method, query) => [method, { ":method": "GET" }, undefined, query]

const requests = {
  binary: [get, type("proto"), binary("a")],
  "an empty body": [get, type("proto")],
  "JSON with a charset and an unknown field": [get, type("JSON; charset=utf-8"), json("é")],
  "JSON after a byte-order mark": [get, type("json"), Buffer.from(`\uFEFF${json("a")}`)],
  "broken JSON": [get, type("json"), Buffer.from("{")],
  "gzip both ways": [get, type("proto", { "content-encoding": "gzip" }), gzipSync(binary("long"))],
  "a long reply, among encodings": [get, type("json", { "accept-encoding": "deflate, gzip" }), json("long")],
  "a long reply, with no encoding": [get, type("json"), json("long")],
  "broken gzip": [get, type("proto", { "content-encoding": "gzip" }), binary("a")],
  "an unknown encoding": [get, type("proto", { "content-encoding": "zstd" }), binary("a")],
  "a malformed timeout": [get, type("proto", { "connect-timeout-ms": "soon" }), binary("a")],
  "GET with JSON": asGet(get, `?encoding=json&message=${encodeURIComponent(String(json("a b+?")))}`),
  "GET with base64": asGet(get, `?encoding=proto&base64=1&message=${Buffer.from(binary("???")).toString("base64url")}`),
  "GET with no encoding": asGet(get, "?message="),
  "GET of a write": asGet(write, "?encoding=json&message={}"),
  PUT: [get, type("proto", { ":method": "PUT" }), binary("a")],
  "no content type": [get, {}, binary("a")],
  "a form": [get, type("x-www-form-urlencoded"), json("a")],
  "a stream's type on a unary call": [get, type("connect+proto"), framed(binary("a"))],
  "a unary type on a stream": [watch, type("proto"), binary("a")],
  gRPC: [get, type("grpc"), framed(binary("a"))],
  "gRPC with JSON": [get, type("grpc+json"), framed(json("a"))],
  "gRPC with gzip": [get, type("grpc+proto", { "grpc-encoding": "gzip" }), zipped(binary("long"))],
  "gRPC with an unknown encoding": [get, type("grpc", { "grpc-encoding": "snappy" }), framed(binary("a"))],
  "gRPC cut short": [get, type("grpc"), framed(binary("a")).subarray(0, 7)],
  "gRPC-Web": [watch, type("grpc-web+proto"), framed(binary("a"))],
  "gRPC-Web as text": [get, type("grpc-web-text"), framed(binary("a"))],
  "a stream": [watch, type("connect+json"), framed(json("a"))],
  "a stream with gzip": [watch, type("connect+proto", { "connect-accept-encoding": "gzip" }), framed(binary("long"))],
  "both ways": [duplex, type("grpc"), enveloped([1, 2, 3].map(nonce))],
  "both ways, with nothing": [duplex, type("connect+proto")],
  "both ways, cut short": [duplex, type("connect+proto"), enveloped([1, 2].map(nonce)).subarray(0, -1)]
}

it.scopedLive.each(Object.entries(requests))("answers as Connect's server does: %s", ([, request]) =>
  Effect.gen(function* () {
    expect(yield* ask(yield* ours, request)).toEqual(yield* ask(reference, request))
  })
)

describe("names the fault of a caller", () => {
  it.scopedLive.each([
    ["no message", [get, type("grpc")]],
    ["two messages", [get, type("grpc"), enveloped([binary("a"), binary("b")])]],
    ["compression that no header names", [get, type("grpc"), zipped(binary("a"))]],
    ["unknown flags", [duplex, type("grpc"), enveloped([nonce(1)], 4)]],
    ["bytes that are no message", [get, type("grpc"), framed(Buffer.of(10, 9))]]
  ])("%s", ([, request]) =>
    Effect.gen(function* () {
      expect(yield* ask(yield* ours, request)).toEqual({ status: 200, messages: [], code: "3" })
    })
  )
})

it.scopedLive("a call ends at its deadline, and not at once if that is far off", () =>
  Effect.gen(function* () {
    const handler = yield* ours
    const within = (millis) => [get, type("proto", { "connect-timeout-ms": millis }), binary("slow")]
    expect((yield* ask(handler, within("20"))).code).toBe("deadline_exceeded")
    expect((yield* ask(handler, [watch, type("grpc", { "grpc-timeout": "20m" }), framed(binary("slow"))])).code).toBe(
      "4"
    )
    expect(yield* Effect.flip(Effect.timeout(ask(handler, within("9999999999")), 200))).toMatchObject({
      _tag: "TimeoutException"
    })
  })
)

it.scopedLive("a stream in both directions is turned away over HTTP/1.1", () =>
  Effect.gen(function* () {
    const { url } = yield* listen(yield* ours, http.createServer)
    const init = { method: "POST", headers: type("connect+proto") }
    expect((yield* Effect.promise(() => fetch(`${url}/${rpcName(duplex)}`, init))).status).toBe(505)
  })
)

it.scopedLive("a gRPC error over HTTP/1.1 keeps its status", () =>
  Effect.gen(function* () {
    const { url } = yield* listen(yield* ours, http.createServer)
    const request = http.request(`${url}/${rpcName(get)}`, { method: "POST", headers: type("grpc") }).end()
    const [response] = yield* Effect.promise(() => once(request, "response"))
    yield* Effect.promise(() => buffer(response))
    expect(response.trailers["grpc-status"]).toBe("3")
  })
)

it("finds the same envelopes however the body is chunked", () =>
  fc.assert(
    fc.property(fc.array(fc.uint8Array()), fc.infiniteStream(fc.integer({ min: 1, max: 30 })), (messages, sizes) => {
      const body = Buffer.concat(messages.map((message) => encodeEnvelope(0, message)))
      const [splitter, found] = [new Splitter(), []]
      for (let at = 0; at < body.length;) {
        splitter.add(body.subarray(at, (at += sizes.next().value)))
        for (let envelope; (envelope = splitter.take());) found.push(new Uint8Array(envelope.data))
      }
      expect([found, splitter.isEmpty]).toEqual([messages, true])
    }),
    { seed: 7257 }
  ))
