import type { Writable } from "node:stream"
import type { FromServerEncoded } from "@effect/rpc/RpcMessage"
import { Effect } from "effect"
import { ndjson, respond } from "../http/Refusal.js"
import type { NodeResponse } from "../http/Route.js"
import { line } from "./Wire.js"

/** The answer to one HTTP request. Lines that are ready together leave in one write. */
export class Reply {
  private unsent = ""
  private flushing: NodeJS.Immediate | undefined
  private readonly room = Effect.unsafeMakeLatch(true)
  private readonly output: Writable

  constructor(private readonly response: NodeResponse) {
    this.output = response
    response.setHeader("content-type", ndjson)
  }

  /** Queues a message. */
  write(message: FromServerEncoded): void {
    this.unsent += line(message)
    this.flushing ??= setImmediate(() => this.flush())
  }

  /** Sends a stream's message, and waits until the client has room for the next. */
  writeAndWait(message: FromServerEncoded): Effect.Effect<void> {
    this.unsent += line(message)
    this.flush()
    return this.room.await
  }

  /** Shows that the server is alive, unless the client is not reading anyway. */
  heartbeat(): void {
    if (this.output.writableLength === 0) this.write({ _tag: "Pong" })
  }

  /** Sends what is queued, and ends the response. */
  end(): void {
    if (!this.response.writableEnded) respond(this.response, 200, ndjson, this.take())
  }

  private take(): string {
    const text = this.unsent
    clearImmediate(this.flushing)
    this.flushing = undefined
    this.unsent = ""
    return text
  }

  private flush(): void {
    const text = this.take()
    if (this.response.writableEnded || this.output.write(text)) return
    this.room.unsafeClose()
    if (this.output.listenerCount("drain") === 0) this.output.on("drain", () => this.room.unsafeOpen())
  }
}
