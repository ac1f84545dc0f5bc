import { Duplex } from "node:stream"
import type { Engine } from "./Engine.js"

/** What `pg` takes for a socket, with PGlite at the other end. It needs no port and no other process can reach it. */
export class EngineSocket extends Duplex {
  private unsent: Array<Buffer> = []

  constructor(private readonly engine: Engine) {
    super()
  }

  connect(): void {
    process.nextTick(() => this.emit("connect"))
  }

  setNoDelay(): void {}

  override _read(): void {}

  override _write(chunk: Buffer, _encoding: string, done: () => void): void {
    // `pg` writes a statement's messages in one tick. Waiting gathers them, and lets I/O run between statements.
    if (this.unsent.push(chunk) === 1) setImmediate(() => this.exchange())
    done()
  }

  override _final(done: () => void): void {
    done()
    this.destroy()
  }

  private exchange(): void {
    const request = Buffer.concat(this.unsent)
    this.unsent = []
    if (this.destroyed) return
    this.engine.exchange(request).then(
      (reply) => this.push(reply),
      (error: Error) => this.destroy(error)
    )
  }
}
