import { mkdirSync, renameSync, rmSync, symlinkSync, writeFileSync } from "node:fs"
import { join } from "node:path"
import { Code, ConnectError, createClient } from "@connectrpc/connect"
import { createConnectTransport, createGrpcTransport, createGrpcWebTransport } from "@connectrpc/connect-node"
import { describe, expect, it } from "@effect/vitest"
import { Effect, Redacted } from "effect"
import { actionIdentifier } from "../../../src/domain/Identifiers.js"
import { InternalRunService } from "../../../src/domain/idl/flyteidl2/workflow/internal_run_service_pb.js"
import { RunService as FlyteRunService } from "../../../src/domain/idl/flyteidl2/workflow/run_service_pb.js"
import * as Access from "../../../src/layers/http/Access.js"
import * as Server from "../../../src/layers/http/Server.js"
import * as TokenFile from "../../../src/layers/http/TokenFile.js"
import { eventually, temporaryDirectory } from "../../support/servers/Process.js"
import { answer, bearer, begin, recorder, send, tokenFiles, versions, id, record } from "./Clients.js"

const permissions = ["open", "page", "read", "write", "either"]
const routes = permissions.map((permission) => ({
  matches: (path) => path === `/${permission}`,
  permission,
  handle: (_, response) => response.end()
}))

/** A function that gives the status for each of `permissions`. */
const serve = (access, version = "HTTP/1.1") =>
  Effect.map(Server.make({ port: 0, routes, access }), ({ url, port }) => ({
    port,
    statuses: (headers = {}) =>
      Effect.forEach(permissions, (path) =>
        Effect.map(send(version, `${url}/${path}`, { headers }), ({ status }) => status)
      )
  }))

const all = [200, 200, 200, 200, 200]
const probesOnly = [200, 403, 403, 403, 403]
const unknown = [200, 200, 401, 401, 401]
const reads = [200, 200, 200, 403, 200]
const writes = [200, 200, 403, 200, 200]

describe.each(versions)("over %s", (version) => {
  it.scopedLive("without tokens, serves loopback names and its own pages only", () =>
    Effect.gen(function* () {
      const { statuses, port } = yield* serve({}, version)
      for (const host of [`localhost:${port}`, `[::1]:${port}`, "127.0.0.1"]) {
        expect(yield* statuses({ host, origin: `http://${host}` })).toEqual(all)
      }
      for (const host of ["site.example", "localhost.site.example", "127.0.0.1.site.example"]) {
        expect(yield* statuses({ host, origin: `http://${host}` })).toEqual(probesOnly)
        expect(yield* statuses({ host })).toEqual(probesOnly)
      }
      for (const origin of ["https://site.example", "null", "http://127.0.0.1:1", "file://"]) {
        expect(yield* statuses({ origin })).toEqual(probesOnly)
      }
    })
  )

  it.scopedLive("with tokens, keeps reading and writing apart on any host name", () =>
    Effect.gen(function* () {
      const { statuses } = yield* serve(yield* tokenFiles, version)
      const host = "recorder.example"
      expect(yield* statuses({ host })).toEqual(unknown)
      for (const token of ["read", "readerx", "reader both", ""])
        expect(yield* statuses(bearer(token))).toEqual(unknown)
      expect(yield* statuses({ host, ...bearer("reader") })).toEqual(reads)
      expect(yield* statuses({ host, authorization: "bearer writer" })).toEqual(writes)
      expect(yield* statuses({ host, origin: `https://${host}`, ...bearer("both") })).toEqual(all)
      expect(yield* statuses({ host, origin: "https://site.example", ...bearer("both") })).toEqual(probesOnly)
    })
  )

  it.scopedLive.each([
    ["/flyteidl2.workflow.InternalRunService/RecordAction", "application/json"],
    ["/rpc", "application/ndjson"]
  ])("refuses %s before the body has come", ([path, type]) =>
    Effect.gen(function* () {
      const { url } = yield* recorder({ access: yield* tokenFiles })
      const refusal = yield* answer(yield* begin(version, url + path, { headers: { "content-type": type } }))
      expect(refusal).toMatchObject({ status: 401, headers: { "www-authenticate": "Bearer" } })
      expect(refusal.text).toContain("a bearer token is required")
    })
  )
})

it.scopedLive.each([
  ["Connect on HTTP/1.1", (baseUrl) => createConnectTransport({ baseUrl, httpVersion: "1.1" })],
  ["Connect on HTTP/2", (baseUrl) => createConnectTransport({ baseUrl, httpVersion: "2" })],
  ["gRPC", (baseUrl) => createGrpcTransport({ baseUrl })],
  ["gRPC-Web", (baseUrl) => createGrpcWebTransport({ baseUrl, httpVersion: "1.1" })]
])("refuses unary calls and streams in the terms of %s", ([, transportTo]) =>
  Effect.gen(function* () {
    const { url, runs } = yield* recorder({ access: yield* tokenFiles })
    yield* runs.record({ ...record, status: { phase: "SUCCEEDED" } })
    const transport = transportTo(url)
    const [reader, writer] = [createClient(FlyteRunService, transport), createClient(InternalRunService, transport)]
    const request = { actionId: actionIdentifier(id) }
    const codes = (token) => {
      const options = { headers: bearer(token) }
      const calls = [
        reader.getActionDetails(request, options),
        reader.watchActionDetails(request, options)[Symbol.asyncIterator]().next(),
        writer.updateActionStatus(request, options)
      ]
      return Effect.promise(() =>
        Promise.all(
          calls.map((call) =>
            call.then(
              () => 0,
              (error) => ConnectError.from(error).code
            )
          )
        )
      )
    }
    expect(yield* codes(undefined)).toEqual(Array(3).fill(Code.Unauthenticated))
    expect(yield* codes("reader")).toEqual([0, 0, Code.PermissionDenied])
    expect(yield* codes("writer")).toEqual([Code.PermissionDenied, Code.PermissionDenied, 0])
  })
)

it.scopedLive("closes the permission that has no file", () =>
  Effect.gen(function* () {
    const { readTokenFile, writeTokenFile } = yield* tokenFiles
    expect(yield* (yield* serve({ readTokenFile })).statuses(bearer("both"))).toEqual(reads)
    expect(yield* (yield* serve({ writeTokenFile })).statuses(bearer("both"))).toEqual(writes)
  })
)

it.scopedLive("needs tokens or an explicit waiver on any other address", () =>
  Effect.gen(function* () {
    for (const host of ["0.0.0.0", "::", "", "127.0.0.1.site.example"]) {
      expect((yield* Effect.flip(Access.make({}, host))).message).toMatch(
        /--read-token-file.*--write-token-file.*--insecure-no-auth/
      )
    }
    const waived = yield* Access.make({ insecureNoAuth: true }, "0.0.0.0")
    expect(waived({ headers: { host: "recorder.example" } })).toEqual({})
    expect(waived({ headers: { host: "recorder.example", origin: "http://site.example" } }).read.code).toBe(7)
    expect((yield* Effect.flip(serve({ ...(yield* tokenFiles), insecureNoAuth: true }))).message).toContain(
      "cannot be combined"
    )
  })
)

it.scopedLive("does not believe a loopback Host that came in on another address", () =>
  Effect.gen(function* () {
    const access = yield* Access.make({})
    expect(access({ headers: { host: "localhost" }, socket: { localAddress: "192.0.2.1" } }).read.code).toBe(7)
  })
)

describe("a token file", () => {
  it.scopedLive("is named if it is missing, empty or not ASCII at the start", () =>
    Effect.gen(function* () {
      const { readTokenFile } = yield* tokenFiles
      for (const content of ["\uFEFF \r\n", Buffer.from("hidden", "utf16le"), undefined]) {
        if (content === undefined) rmSync(readTokenFile)
        else writeFileSync(readTokenFile, content)
        expect(yield* Effect.flip(serve({ readTokenFile }))).toMatchObject({
          _tag: "TokenFileInvalid",
          message: expect.stringContaining(readTokenFile)
        })
      }
    })
  )

  it.scopedLive("rotates through Kubernetes' symlink swap, and closes when it is emptied", () =>
    Effect.gen(function* () {
      const directory = yield* temporaryDirectory("secret")
      let revision = 0
      const publish = (content) => {
        mkdirSync(join(directory, `..${++revision}`))
        writeFileSync(join(directory, `..${revision}`, "token"), content)
        symlinkSync(`..${revision}`, join(directory, "..data_tmp"))
        renameSync(join(directory, "..data_tmp"), join(directory, "..data"))
      }
      const readTokenFile = join(directory, "token")
      publish("old")
      symlinkSync("..data/token", readTokenFile)
      const { statuses } = yield* serve({ readTokenFile, reloadInterval: 20 })
      const token = yield* TokenFile.clientToken(readTokenFile, 20)
      const comesTo = (token, expected) =>
        eventually(
          Effect.tryMap(statuses(bearer(token)), { try: (got) => expect(got).toEqual(expected), catch: String })
        )

      publish("\uFEFFnew\r\n\r\nold\r\n")
      yield* comesTo("new", reads)
      yield* comesTo("old", reads)
      yield* eventually(Effect.filterOrFail(token, (token) => Redacted.value(token) === "new"))
      publish("")
      yield* comesTo("new", unknown)
      expect(yield* statuses()).toEqual(unknown)
      publish("newer")
      yield* comesTo("newer", reads)
      yield* comesTo("old", unknown)
    })
  )
})
