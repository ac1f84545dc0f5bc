/** A load generator for Connect streams over h2c. */
import type { DescMethod, MessageInitShape } from "@bufbuild/protobuf"
import { Effect } from "effect"
import { type ClientHttp2Session, connect } from "node:http2"
import { encode, pathOf } from "./Unary.js"

const windowBytes = 16 * 1024 * 1024
const endOfStream = 2

/** A request of a streaming RPC, in its envelope. */
export const envelope = <Method extends DescMethod>(
  method: Method,
  request: MessageInitShape<Method["input"]>
): Buffer => {
  const message = encode(method, request)
  const head = Buffer.alloc(5)
  head.writeUInt32BE(message.length, 1)
  return Buffer.concat([head, message])
}

/** A connection that closes with the scope. */
export const session = (url: string) =>
  Effect.acquireRelease(
    Effect.sync(() => {
      const opened = connect(url, { settings: { initialWindowSize: windowBytes }, maxSessionMemory: 256 })
      return opened.on("connect", () => opened.setLocalWindowSize(windowBytes)).on("error", () => undefined)
    }),
    (opened) => Effect.sync(() => opened.destroy())
  )

/** Opens a stream. `onMessages` gets the messages that arrive together, still encoded; `onEnd` why it ended. */
export const open = (
  connection: ClientHttp2Session,
  method: DescMethod,
  onMessages: (messages: Array<Buffer>) => void,
  onEnd: (error: Error) => void
) => {
  const stream = connection.request({
    ":method": "POST",
    ":path": pathOf(method),
    "content-type": "application/connect+proto",
    "connect-protocol-version": "1"
  })
  let rest: Buffer = Buffer.alloc(0)
  let trailer = ""
  stream.on("data", (data: Buffer) => {
    rest = rest.length > 0 ? Buffer.concat([rest, data]) : data
    const messages: Array<Buffer> = []
    for (let end; rest.length >= 5 && rest.length >= (end = 5 + rest.readUInt32BE(1)); rest = rest.subarray(end)) {
      if (rest[0] === endOfStream) trailer = rest.toString("utf8", 5, end)
      else messages.push(rest.subarray(5, end))
    }
    if (messages.length > 0) onMessages(messages)
  })
  return stream.on("error", onEnd).on("end", () => onEnd(new Error(`${method.name} ended: ${trailer}`)))
}
