/** The framing that gRPC and Connect's streams share: a byte of flags, four of length, and the message. */
import { Limits } from "../../domain/Limits.js"

/** The size of an envelope's flags and length. */
export const headBytes = 5

/** One message, as it was sent. */
export interface Envelope {
  readonly flags: number
  readonly data: Buffer
}

/** Cuts a body into envelopes as it arrives. Each byte is copied at most twice, however the body was chunked. */
export class Splitter {
  private joined: Buffer = Buffer.alloc(0)
  private offset = 0
  private readonly chunks: Array<Buffer> = []
  private held = 0

  /** Whether every byte has been taken. */
  get isEmpty(): boolean {
    return this.held === 0
  }

  add(chunk: Buffer): void {
    this.chunks.push(chunk)
    this.held += chunk.length
  }

  /** The next envelope, once all of it is here. One past the size limit is known from its head. */
  take(): Envelope | "too large" | undefined {
    if (!this.has(headBytes)) return undefined
    const size = headBytes + this.joined.readUInt32BE(this.offset + 1)
    if (size - headBytes > Limits.requestBytes) return "too large"
    if (!this.has(size)) return undefined
    const start = this.offset
    this.offset += size
    this.held -= size
    return { flags: this.joined.readUInt8(start), data: this.joined.subarray(start + headBytes, this.offset) }
  }

  /** Whether so many bytes are here. If they are, they are then in `joined`. */
  private has(bytes: number): boolean {
    if (this.held < bytes) return false
    if (this.joined.length - this.offset < bytes) {
      this.joined = Buffer.concat([this.joined.subarray(this.offset), ...this.chunks.splice(0)])
      this.offset = 0
    }
    return true
  }
}

/** The messages, each in its envelope, as one buffer. */
export const enveloped = (messages: ReadonlyArray<Uint8Array>, flags = 0): Buffer => {
  const buffer = Buffer.allocUnsafe(messages.reduce((sum, { length }) => sum + headBytes + length, 0))
  let offset = 0
  for (const message of messages) {
    offset = buffer.writeUInt32BE(message.length, buffer.writeUInt8(flags, offset))
    buffer.set(message, offset)
    offset += message.length
  }
  return buffer
}
