/** Connect with JSON, and no schema, so that a field which the recorder's own schema lacks still shows. */
import { Effect } from "effect"
import { once } from "node:events"
import * as Http2 from "node:http2"
import * as Process from "../support/servers/Process.js"

const HEADER_BYTES = 5
const END_OF_STREAM = 2

/** Calls a method such as `workflow.RunService/ListRuns`. An RPC error gives `{ error: code }`. */
export const call = (url: string, method: string, request: object) =>
  Process.attempt(method, async (signal) => {
    const headers = { "content-type": "application/json" }
    const body = JSON.stringify(request)
    const response = await fetch(`${url}/flyteidl2.${method}`, { method: "POST", headers, body, signal })
    const reply = JSON.parse(await response.text())
    return response.ok ? reply : { error: reply.code }
  }).pipe(
    // Go's server closes the connection when a handler panics.
    Effect.catchIf(
      ({ cause }) => cause instanceof TypeError,
      () => Effect.succeed({ error: "connection closed" })
    )
  )

const envelope = (message: object) => {
  const body = Buffer.from(JSON.stringify(message))
  const header = Buffer.alloc(HEADER_BYTES)
  header.writeUInt32BE(body.length, 1)
  return Buffer.concat([header, body])
}

/** Opens a stream for the length of the scope, and sends the requests. The result fills as replies arrive. */
export const open = (url: string, method: string, requests: ReadonlyArray<object>) =>
  Effect.gen(function* () {
    const session = yield* Effect.acquireRelease(
      Effect.sync(() => Http2.connect(url)),
      (acquired) => Effect.sync(() => acquired.destroy())
    )
    yield* Process.attempt(`connect to ${url}`, () => once(session, "connect"))
    const seen = { messages: [] as Array<ReturnType<typeof JSON.parse>>, end: "open" }
    const broken = () => (seen.end = "connection closed")
    let unread = Buffer.alloc(0)
    session
      .on("error", broken)
      .request({ ":method": "POST", ":path": `/flyteidl2.${method}`, "content-type": "application/connect+json" })
      .on("error", broken)
      .on("data", (chunk: Buffer) => {
        unread = Buffer.concat([unread, chunk])
        while (unread.length >= HEADER_BYTES && unread.length >= HEADER_BYTES + unread.readUInt32BE(1)) {
          const end = HEADER_BYTES + unread.readUInt32BE(1)
          const message = JSON.parse(unread.toString("utf8", HEADER_BYTES, end))
          if (unread[0] === END_OF_STREAM) seen.end = message.error?.code ?? "ended"
          else seen.messages.push(message)
          unread = unread.subarray(end)
        }
      })
      .end(Buffer.concat(requests.map(envelope)))
    return seen
  })
