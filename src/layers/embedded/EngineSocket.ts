import type { PGlite } from "@electric-sql/pglite"
import { Duplex } from "node:stream"

/** What `pg` takes for a socket, with PGlite at the other end. It needs no port and no other process can reach it. */
export class EngineSocket extends Duplex {
  private unsent: Array<Buffer> = []

  constructor(private readonly engine: PGlite) {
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
    const reply: Array<Buffer> = []
    // Unlike this method, `execProtocolRaw` also parses each reply and keeps it for good.
    this.engine
      .execProtocolRawStream(request, { syncToFs: false, onRawData: (bytes) => reply.push(Buffer.from(bytes)) })
      .then(
        () => this.push(Buffer.concat(reply)),
        (cause: unknown) => this.destroy(new Error("The embedded database failed", { cause }))
      )
  }
}
