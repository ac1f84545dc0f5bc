import { Code, ConnectError, type HandlerContext } from "@connectrpc/connect"
import type { Effect } from "effect"
import type { Bridge } from "./Bridge.js"

/** How much of one stream may be read and not yet answered. At either limit reading pauses, which slows the client. */
export const streamWindow = { messages: 1_000, bytes: 8 * 1024 * 1024 } as const

const bytesPerValue = 16

/** Roughly the memory that a decoded message holds. Its size on the wire would miss what compression hid. */
const weigh = (value: unknown): number => {
  if (typeof value === "string" || value instanceof Uint8Array) return bytesPerValue + value.length
  if (typeof value !== "object" || value === null) return bytesPerValue
  let bytes = bytesPerValue
  for (const key in value) if (key !== "$typeName") bytes += key.length + weigh(Reflect.get(value, key))
  return bytes
}

/** Lets one loop sleep until another has changed what it waits for. */
const makeBell = () => {
  let wake: (() => void) | undefined
  return { ring: () => wake?.(), wait: () => new Promise<void>((resolve) => (wake = resolve)) }
}

/**
 * A bidirectional handler that starts each message as it arrives and replies in the same order, so that the writes of
 * one stream share commits. When the stream fails or the server stops, what was started is answered first.
 */
export const pipelined = <Request, Reply>(bridge: Bridge, answer: (request: Request) => Effect.Effect<Reply>) =>
  async function* (requests: AsyncIterable<Request>, context: HandlerContext): AsyncIterable<Reply> {
    const window: Array<{ readonly reply: Promise<Reply>; readonly bytes: number }> = []
    let windowBytes = 0
    let end: { readonly error?: unknown } | undefined
    const room = makeBell()
    const work = makeBell()

    const finish = (error?: unknown) => {
      end ??= { error }
      room.ring()
      work.ring()
    }

    const read = async () => {
      for await (const request of requests) {
        if (end) return
        const reply = bridge.detached(answer(request), context)
        reply.catch(finish)
        const bytes = weigh(request)
        window.push({ reply, bytes })
        windowBytes += bytes
        work.ring()
        while (!end && (window.length >= streamWindow.messages || windowBytes >= streamWindow.bytes)) await room.wait()
      }
    }

    const withdraw = bridge.onEnd(context, finish)
    read().then(() => finish(), finish)
    try {
      while (window.length > 0 || !end) {
        const [oldest] = window
        if (oldest === undefined) {
          await work.wait()
          continue
        }
        yield oldest.reply
        window.shift()
        windowBytes -= oldest.bytes
        room.ring()
      }
      if (end.error !== undefined) throw ConnectError.from(end.error, Code.Internal)
    } finally {
      withdraw()
      finish()
    }
  }
