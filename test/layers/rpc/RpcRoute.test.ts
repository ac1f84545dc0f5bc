import { FetchHttpClient } from "@effect/platform"
import { RpcClient, RpcSerialization } from "@effect/rpc"
import { describe, expect, it } from "@effect/vitest"
import { Effect, Layer, Option, Stream } from "effect"
import { Limits } from "../../../src/domain/Limits.js"
import { RecorderRpcs } from "../../../src/layers/rpc/RecorderRpcs.js"
import { eventually } from "../../support/servers/Process.js"
import { settled } from "../connect/Served.js"
import { begin, recorder, send, versions, id, record } from "../http/Clients.js"

const headers = { "content-type": "application/ndjson" }
const call = (id, tag, payload) => `${JSON.stringify({ _tag: "Request", id: String(id), tag, payload, headers: [] })}\n`

describe.each(versions)("over %s", (version) => {
  const post = (url, body, options = {}) =>
    Effect.map(send(version, `${url}/rpc`, { headers, body, ...options }), ({ status, text }) => {
      const lines = text
        .trim()
        .split("\n")
        .map((line) => JSON.parse(line))
      const outcomes = lines.map(({ requestId, exit }) => [requestId, exit?.value ?? exit?.cause?.error])
      return { status, lines, outcomes: Object.fromEntries(outcomes) }
    })

  it.scopedLive("fails only the call that is malformed, unknown or hit by a defect", () =>
    Effect.gen(function* () {
      const { url, runs } = yield* recorder({}, () => ({ getRun: () => Effect.die("password") }))
      yield* runs.record(record)
      const body = [
        call(1, "get", { ...id, name: 7 }),
        call(2, "record", { id, spec: { case: "task", value: "////" } }),
        call(3, "constructor", {}),
        `${call(4, "get", id).slice(0, 60)}\n`,
        "null\n",
        call(5, "getRun", id),
        call(6, "get", id).trim()
      ]
      const { outcomes } = yield* post(url, body.join(""))
      expect(outcomes).toMatchObject({
        1: { _tag: "RequestRefused", code: 3, message: expect.stringContaining('["name"]') },
        2: { _tag: "RecordRejected", code: 3, message: expect.stringContaining("not base64 of") },
        3: { code: 3, message: expect.stringContaining("unknown call") },
        4: { code: 3, message: expect.stringContaining("must be JSON") },
        5: { _tag: "VerificationFailed", message: expect.not.stringContaining("password") },
        6: { phase: "QUEUED" }
      })
    })
  )

  it.scopedLive("refuses a request that is empty, too long, ambiguous or of another type", () =>
    Effect.gen(function* () {
      const { url } = yield* recorder()
      const refusal = (body) =>
        Effect.map(post(url, body), ({ status, lines }) => `${status} ${lines[0].defect.message}`)
      expect(yield* refusal("\n")).toBe("400 the request has no call")
      expect(yield* refusal(call(1, "get", id).repeat(2))).toMatch(/400 .*same id/)
      expect(yield* refusal(Array.from({ length: 257 }, (_, n) => call(n, "get", id)).join(""))).toMatch(
        /429 .*256 calls/
      )
      expect((yield* post(url, "{}", { headers: {} })).lines[0].message).toContain("application/ndjson")
      const { outcomes } = yield* post(url, call(1, "record", "x".repeat(Limits.requestBytes)))
      expect(outcomes[1]).toMatchObject({ _tag: "RecordRejected", code: 8 })
    })
  )

  it.scopedLive("stops pulling a watch whose reader does not read, and releases it when the reader leaves", () =>
    Effect.gen(function* () {
      const seen = { pulls: 0, released: false }
      const { url, runs } = yield* recorder({}, (runs) => ({
        watch: (id) =>
          Stream.repeatEffect(runs.get(id)).pipe(
            Stream.take(2_000),
            Stream.map((details) => ({ ...details, abortReason: String(seen.pulls++).padEnd(100_000) })),
            Stream.ensuring(Effect.sync(() => (seen.released = true)))
          )
      }))
      yield* runs.record(record)
      const { request, head } = yield* begin(version, `${url}/rpc`, { headers })
      request.end(call(1, "watch", id))
      const { body } = yield* head
      const stalledAt = yield* settled(() => seen.pulls)
      expect(stalledAt).toBeLessThan(300)
      body.on("data", () => seen.pulls > stalledAt + 10 && request.destroy()).on("error", () => {})
      yield* eventually(Effect.try(() => expect(seen.released).toBe(true)))
      expect(seen.pulls).toBeGreaterThan(stalledAt)
      expect(seen.pulls).toBeLessThan(2_000)
    })
  )
})

it.scopedLive("serves @effect/rpc's own HTTP client, and continues its trace", () =>
  Effect.gen(function* () {
    const traces = []
    const { url } = yield* recorder({}, (runs) => ({
      record: (record) =>
        Effect.flatMap(Effect.option(Effect.currentSpan), (span) => {
          traces.push(Option.getOrUndefined(span)?.traceId)
          return runs.record(record)
        })
    }))
    const protocol = RpcClient.layerProtocolHttp({ url: `${url}/rpc` }).pipe(
      Layer.provide([FetchHttpClient.layer, RpcSerialization.layerNdjson])
    )
    const client = yield* Effect.provide(RpcClient.make(RecorderRpcs), yield* Layer.build(protocol))
    expect(yield* Effect.flip(client.get(id))).toMatchObject({ _tag: "ActionNotFound", id })
    const span = yield* Effect.makeSpan("caller")
    yield* Effect.withParentSpan(client.record({ ...record, status: { phase: "SUCCEEDED" } }), span)
    expect(Array.from(yield* Stream.runCollect(client.watch(id)), ({ phase }) => phase)).toEqual(["SUCCEEDED"])
    expect(traces).toEqual([span.traceId])
  })
)
