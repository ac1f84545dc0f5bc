import { create, toBinary } from "@bufbuild/protobuf"
import { ValueSchema } from "@bufbuild/protobuf/wkt"
import { createClient } from "@connectrpc/connect"
import { compressionGzip, createConnectTransport, createGrpcTransport } from "@connectrpc/connect-node"
import { describe, expect, it } from "@effect/vitest"
import { Array as Arr, Effect } from "effect"
import { InternalRunService } from "../../../src/domain/idl/flyteidl2/workflow/internal_run_service_pb.js"
import { recordRequest } from "../../../src/layers/connect/WriteMessages.js"
import { isDenseBinary, isDenseJson, tooDense, valuesPerRequest } from "../../../src/domain/Density.js"
import { id, record, recorder, send } from "./Clients.js"

const tooMany = Arr.replicate({}, valuesPerRequest + 1)
const gzip = { sendCompression: compressionGzip }

describe.each([
  ["Connect", (baseUrl) => createConnectTransport({ baseUrl, httpVersion: "1.1" })],
  ["Connect with JSON", (baseUrl) => createConnectTransport({ baseUrl, httpVersion: "1.1", useBinaryFormat: false })],
  ["Connect with gzip", (baseUrl) => createConnectTransport({ baseUrl, httpVersion: "2", ...gzip })],
  ["gRPC", (baseUrl) => createGrpcTransport({ baseUrl })],
  ["gRPC with gzip", (baseUrl) => createGrpcTransport({ baseUrl, ...gzip })]
])("over %s", (_, transport) => {
  it.scopedLive("a message of too many values is refused, and one as large with few is stored", () =>
    Effect.gen(function* () {
      const { runs, url } = yield* recorder()
      const client = createClient(InternalRunService, transport(url))
      const refusal = yield* Effect.promise(() =>
        client
          .recordAction({ labels: Object.fromEntries(Arr.makeBy(valuesPerRequest + 1, (n) => [n, ""])) })
          .catch(String)
      )
      expect(refusal).toContain(`[resource_exhausted] ${tooDense}`)
      const inputUri = '\\",{['.repeat(valuesPerRequest)
      yield* Effect.promise(() => client.recordAction(recordRequest({ ...record, inputUri })))
      expect((yield* runs.check([id]))[0]?.phase).toBe("QUEUED")
    })
  )
})

it("values count at any depth, also inside a map", () => {
  const list = { kind: { case: "listValue" as const, value: { values: tooMany } } }
  const value = create(ValueSchema, { kind: { case: "structValue", value: { fields: { list } } } })
  expect(isDenseBinary(ValueSchema, toBinary(ValueSchema, value))).toBe(true)
  expect(isDenseJson(Buffer.from(JSON.stringify({ "\\": { list: tooMany } })))).toBe(true)
})

it.scopedLive("/rpc refuses too many values, and a GET may not be compressed", () =>
  Effect.gen(function* () {
    const { url } = yield* recorder()
    const body = JSON.stringify({ _tag: "Request", id: "1", tag: "check", payload: { ids: tooMany } })
    const headers = { "content-type": "application/ndjson" }
    expect((yield* send("HTTP/1.1", `${url}/rpc`, { body, headers })).text).toContain(tooDense)
    const get = `${url}/flyteidl2.workflow.RunService/GetRunDetails?encoding=proto&compression=gzip&message=`
    expect((yield* send("HTTP/1.1", get)).text).toContain("must be sent with POST")
  })
)
