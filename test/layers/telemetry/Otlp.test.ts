import { describe, expect, it } from "@effect/vitest"
import { Effect, Redacted, TestClock, TestServices } from "effect"
import { once } from "node:events"
import { createServer } from "node:http"
import { json } from "node:stream/consumers"
import * as Otlp from "../../../src/layers/telemetry/Otlp.js"
import * as Recorder from "../../support/Recorder.js"
import { eventually, freePort, LOOPBACK } from "../../support/servers/Process.js"

const collector = (status = 200) =>
  Effect.gen(function* () {
    const exports = []
    const server = createServer(async (request, response) => {
      exports.push({ path: request.url, headers: request.headers, ...(await json(request)).resourceSpans[0] })
      response.writeHead(status).end("{}")
    })
    yield* Effect.acquireRelease(
      Effect.promise(() => once(server.listen(0, LOOPBACK), "listening")),
      () => Effect.sync(() => server.close().closeAllConnections())
    )
    return { exports, url: `http://${LOOPBACK}:${server.address().port}` }
  })

/** A call has its span whether or not the database answers, and a server without one starts fastest. */
const serve = (args, env = {}) =>
  Effect.flatMap(freePort, (port) =>
    Recorder.start(["serve", "--database-url", `postgres://${LOOPBACK}:${port}/none`, ...args], {
      env,
      until: "/healthz"
    })
  )

const parent = "00f067aa0ba902b7"
const traceId = (digit) => digit.repeat(32)
const post = (url, type, body, traceparent?) =>
  Effect.promise(async () =>
    (
      await fetch(url, { method: "POST", body, headers: { "content-type": type, ...(traceparent && { traceparent }) } })
    ).text()
  )
const listRuns = (url, traceparent?) =>
  post(`${url}/flyteidl2.workflow.RunService/ListRuns`, "application/json", "{}", traceparent)

describe("traces", () => {
  it.scopedLive("continue a sampled caller's on Connect and /rpc, and are sent at the latest on shutdown", () =>
    Effect.gen(function* () {
      const { exports, url } = yield* collector()
      const recorder = yield* serve([], {
        OTEL_EXPORTER_OTLP_ENDPOINT: `${url}/`,
        OTEL_EXPORTER_OTLP_HEADERS: "api-key=a%20b=, team=data",
        OTEL_SERVICE_NAME: "recorder-east"
      })
      yield* listRuns(recorder.url, `00-${traceId("a")}-${parent}-01`)
      yield* listRuns(recorder.url, `00-${traceId("b")}-${parent}-00`)
      yield* listRuns(recorder.url)
      const call = JSON.stringify({ _tag: "Request", id: "1", tag: "list", payload: { of: "runs" }, headers: [] })
      yield* post(`${recorder.url}/rpc`, "application/ndjson", `${call}\n`, `00-${traceId("c")}-${parent}-01`)
      yield* recorder.stop

      const spans = exports.flatMap(({ scopeSpans }) => scopeSpans[0].spans)
      expect(new Set(spans.map((span) => span.traceId))).toEqual(new Set([traceId("a"), traceId("c")]))
      expect(
        spans.filter(({ name }) => !name.startsWith("sql.")).map((span) => [span.name, span.traceId, span.parentSpanId])
      ).toEqual([
        ["flyteidl2.workflow.RunService/ListRuns", traceId("a"), parent],
        ["RecorderRpcs.list", traceId("c"), parent]
      ])
      expect(exports[0]).toMatchObject({ path: "/v1/traces", headers: { "api-key": "a b=", team: "data" } })
      expect(exports[0].resource.attributes).toContainEqual({
        key: "service.name",
        value: { stringValue: "recorder-east" }
      })
    })
  )

  it.scoped("work that outlasts its parent span, or a minute of it, is not added to the trace", () =>
    Effect.gen(function* () {
      const { exports, url } = yield* collector()
      const mark = (name) => Effect.withSpan(Effect.void, name)
      yield* Effect.gen(function* () {
        yield* Effect.withSpan(Effect.all([mark("early"), TestClock.adjust("1 minute"), mark("late")]), "stream")
        const ended = yield* Effect.withSpan(Effect.currentSpan, "call")
        yield* Effect.withParentSpan(mark("left behind"), ended)
        yield* TestClock.adjust("5 seconds")
        const names = Effect.sync(() =>
          exports.flatMap(({ scopeSpans }) => scopeSpans[0].spans.map(({ name }) => name))
        )
        const sent = yield* TestServices.provideLive(
          eventually(Effect.filterOrFail(names, (all) => all.includes("stream") && all.includes("call")))
        )
        expect(new Set(sent)).toEqual(new Set(["call", "early", "stream"]))
      }).pipe(Effect.provide(Otlp.layer({ endpoint: url, headers: Redacted.make({}), serviceName: "test" })))
    })
  )

  it.scopedLive("a collector's refusal is logged, without the headers", () =>
    Effect.gen(function* () {
      const { url } = yield* collector(401)
      const recorder = yield* serve(["--otlp-endpoint", url], { OTEL_EXPORTER_OTLP_HEADERS: "api-key=hunter2" })
      yield* listRuns(recorder.url, `00-${traceId("a")}-${parent}-01`)
      yield* recorder.stop
      expect(yield* recorder.output).toMatch(/Traces could not be exported.*401/)
      expect(yield* recorder.output).not.toContain("hunter2")
    })
  )

  it.scopedLive("malformed headers are refused at the start, and not repeated", () =>
    Effect.gen(function* () {
      const args = ["serve", "--port", "0", "--otlp-endpoint", (yield* collector()).url]
      expect(yield* Recorder.run(args, { env: { OTEL_EXPORTER_OTLP_HEADERS: "hunter2" } })).toEqual({
        code: 2,
        output: "flyte-recorder: OTEL_EXPORTER_OTLP_HEADERS must be key=value pairs, joined by commas\n"
      })
    })
  )
})
