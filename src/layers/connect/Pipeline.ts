import type { DescMessage, DescMethodBiDiStreaming, MessageInitShape, MessageShape } from "@bufbuild/protobuf"
import { Effect, Either, Exit } from "effect"
import type { RequestRefused } from "../../domain/Errors.js"
import { Splitter } from "./Envelopes.js"
import { decoder, type FromBinary, incomplete, nextMessage } from "./Incoming.js"
import type { HandlerError, Procedure } from "./Procedure.js"

/** How much of one stream may be read and not yet answered. At either limit reading pauses, which slows the client. */
export const streamWindow = { messages: 1_000, bytes: 8 * 1024 * 1024 } as const

/** A message that was started, with its size after decompression. */
interface Started {
  readonly bytes: number
  outcome?: Exit.Exit<Uint8Array, HandlerError>
}

/**
 * A bidirectional RPC that starts each message as it arrives and replies in the same order, so that the writes of one
 * stream share commits. When the stream fails or is stopped, what was started finishes and is answered first.
 */
export const pipelined = <Input extends DescMessage, Output extends DescMessage>(
  method: DescMethodBiDiStreaming<Input, Output>,
  answer: (request: MessageShape<Input>) => Effect.Effect<MessageInitShape<Output>>,
  fromBinary?: FromBinary<Input>
): Procedure => {
  const decode = decoder<Input>(method.input, fromBinary)
  const serve: Procedure["serve"] = (exchange, { errorOf, fork }) => {
    const { dialect, request } = exchange
    const encode = (reply: MessageInitShape<Output>) => exchange.encode<Output>(method.output, reply)
    const splitter = new Splitter()
    const window: Array<Started> = []
    let windowBytes = 0
    let clientHasRoom = true
    let hasWholeBody = false
    /** Set once no more is read. */
    let end: { readonly error: RequestRefused | undefined } | undefined
    let flushing: NodeJS.Immediate | undefined

    const start = (message: MessageShape<Input>, bytes: number) => {
      const started: Started = { bytes }
      window.push(started)
      windowBytes += bytes
      const reply = Effect.suspend(() => answer(message))
      fork(Effect.map(reply, encode)).addObserver((outcome) => {
        started.outcome = outcome
        flushing ??= setImmediate(flush)
      })
    }

    const mayStart = () => clientHasRoom && window.length < streamWindow.messages && windowBytes < streamWindow.bytes

    const read = (): void => {
      while (end === undefined && mayStart()) {
        const received = nextMessage(splitter, dialect)
        if (received === undefined) break
        const started = Either.flatMap(received, (bytes) =>
          Either.map(decode(bytes, dialect), (message) => start(message, bytes.length))
        )
        if (Either.isLeft(started)) end = { error: started.left }
      }
      if (hasWholeBody && (splitter.isEmpty || mayStart())) end ??= { error: splitter.isEmpty ? undefined : incomplete }
      if (end !== undefined || mayStart()) request.resume()
      else request.pause()
      if (end !== undefined && window.length === 0) exchange.end(end.error)
    }

    /** Sends the replies that are next in order. Those of one commit leave in one write. */
    const flush = (): void => {
      flushing = undefined
      const replies: Array<Uint8Array> = []
      for (const { bytes, outcome } of window) {
        if (outcome === undefined || Exit.isFailure(outcome)) break
        replies.push(outcome.value)
        windowBytes -= bytes
      }
      window.splice(0, replies.length)
      if (replies.length > 0 && !exchange.write(replies) && clientHasRoom) {
        clientHasRoom = false
        exchange.onRoom(() => {
          clientHasRoom = true
          read()
        })
      }
      const failure = window[0]?.outcome
      if (failure !== undefined) {
        end = { error: errorOf(failure, method) }
        window.length = 0
      }
      read()
    }

    request.on("data", (chunk: Buffer) => {
      if (end === undefined) splitter.add(chunk)
      read()
    })
    request.on("end", () => {
      hasWholeBody = true
      read()
    })
    return (error) => {
      end ??= { error }
      read()
    }
  }
  return { method, serve }
}
