import { create, type DescMessage, type MessageInitShape, toJsonString } from "@bufbuild/protobuf"
import { compressedFlag } from "@connectrpc/connect/protocol"
import { compressionGzip } from "@connectrpc/connect-node"
import { Effect } from "effect"
import type { Writable } from "node:stream"
import { encodeAll } from "../../domain/EncodeAll.js"
import type { RequestRefused } from "../../domain/Errors.js"
import { endCall, respond } from "../http/Refusal.js"
import type { NodeRequest, NodeResponse } from "../http/Route.js"
import type { Dialect } from "./Dialect.js"
import { enveloped } from "./Envelopes.js"

/** A smaller reply fits a few packets, so compressing it would only cost time. */
const compressMinBytes = 16 * 1024

/** One call, and the writing of its answer. What is sent after its end is dropped. */
export class Exchange {
  private readonly output: Writable

  constructor(
    readonly request: NodeRequest,
    readonly response: NodeResponse,
    readonly dialect: Dialect
  ) {
    this.output = response
    if (!dialect.protocol.hasEnvelopes) return
    response.setHeader("content-type", dialect.contentType)
    if (dialect.acceptsGzip) response.setHeader(dialect.protocol.encodingHeader, compressionGzip.name)
  }

  /** Each reply's bytes, in binary or JSON. */
  encode<Desc extends DescMessage>(desc: Desc, replies: ReadonlyArray<MessageInitShape<Desc>>): Array<Uint8Array> {
    const messages = replies.map((reply) => create(desc, reply))
    return this.dialect.isJson
      ? messages.map((message) => Buffer.from(toJsonString(desc, message)))
      : encodeAll(desc, messages)
  }

  /** Sends a reply, compressed if that is worth it, and waits until the client has room for another. */
  send(reply: Uint8Array): Effect.Effect<void> {
    if (!this.dialect.acceptsGzip || reply.length < compressMinBytes) return this.sendAs(reply, false)
    return Effect.flatMap(
      Effect.promise(() => compressionGzip.compress(reply)),
      (compressed) => this.sendAs(compressed, true)
    )
  }

  /** Sends replies of a stream in one write. Gives false if the client has no room for more until `onRoom` calls back. */
  write(replies: ReadonlyArray<Uint8Array>, flags = 0): boolean {
    return this.response.writableEnded || this.output.write(enveloped(replies, flags))
  }

  onRoom(callback: () => void): void {
    this.output.once("drain", callback)
  }

  /** Ends the call, with an error or without. */
  end(error?: RequestRefused): void {
    endCall(this.request, this.response, error)
  }

  private sendAs(reply: Uint8Array, isCompressed: boolean): Effect.Effect<void> {
    const { contentType, protocol } = this.dialect
    if (protocol.hasEnvelopes) {
      const hasRoom = this.write([reply], isCompressed ? compressedFlag : 0)
      return hasRoom ? Effect.void : Effect.async((resume) => this.onRoom(() => resume(Effect.void)))
    }
    if (this.response.writableEnded) return Effect.void
    if (isCompressed) this.response.setHeader(protocol.encodingHeader, compressionGzip.name)
    respond(this.response, 200, contentType, reply)
    return Effect.void
  }
}
