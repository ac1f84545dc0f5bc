import type { DescMessage, DescMethodBiDiStreaming, MessageInitShape, MessageShape } from "@bufbuild/protobuf"
import { Effect, Either, type Exit } from "effect"
import { decodedBytes } from "../../domain/Density.js"
import type { RequestRefused } from "../../domain/Errors.js"
import { Splitter } from "./Envelopes.js"
import { decoder, type FromBinary, incomplete, nextMessage } from "./Incoming.js"
import type { HandlerError, Procedure } from "./Procedure.js"

/** How much of one stream may be read and not yet answered. At either limit reading pauses, which slows the client. */
export const streamWindow = { messages: 1_000, bytes: 8 * 1024 * 1024 } as const

/** The messages that have arrived together share a fiber, up to this many. */
const groupSize = 128

/** Messages that were started together, and the memory that they hold. */
interface Group {
  readonly messages: number
  readonly bytes: number
  outcome?: Exit.Exit<ReadonlyArray<Uint8Array>, HandlerError>
}

/**
 * A bidirectional RPC that starts each message as it arrives and replies in the same order, so that the writes of one
 * stream share commits. When the stream fails or is stopped, what was started finishes and is answered first.
 */
export const pipelined = <Input extends DescMessage, Output extends DescMessage, Partly = never>(
  method: DescMethodBiDiStreaming<Input, Output>,
  answer: (
    requests: ReadonlyArray<MessageShape<Input> | NoInfer<Partly>>
  ) => Effect.Effect<ReadonlyArray<MessageInitShape<Output>>>,
  fromBinary?: FromBinary<Input, Partly>
): Procedure => {
  const decode = decoder<Input, Partly>(method.input, fromBinary)
  const serve: Procedure["serve"] = (exchange, { errorOf, fork }) => {
    const { dialect, request } = exchange
    const encode = (replies: ReadonlyArray<MessageInitShape<Output>>) => exchange.encode<Output>(method.output, replies)
    const splitter = new Splitter()
    const window: Array<Group> = []
    const unanswered = { messages: 0, bytes: 0 }
    let clientHasRoom = true
    let hasWholeBody = false
    /** Set once no more is read. */
    let end: { readonly error: RequestRefused | undefined } | undefined
    let flushing: NodeJS.Immediate | undefined

    const follow = (group: Group) => (outcome: NonNullable<Group["outcome"]>) => {
      group.outcome = outcome
      flushing ??= setImmediate(flush)
    }

    const mayStart = () =>
      clientHasRoom && unanswered.messages < streamWindow.messages && unanswered.bytes < streamWindow.bytes

    /** Starts the next messages that are here and fit the window. Gives false if there are none. */
    const startGroup = (): boolean => {
      const requests: Array<MessageShape<Input> | Partly> = []
      const bytesBefore = unanswered.bytes
      while (end === undefined && requests.length < groupSize && mayStart()) {
        const received = nextMessage(splitter, dialect)
        if (received === undefined) break
        const request = Either.flatMap(received, (bytes) => {
          unanswered.bytes += decodedBytes(dialect.isJson ? "json" : method.input, bytes)
          return decode(bytes, dialect)
        })
        if (Either.isLeft(request)) end = { error: request.left }
        else {
          requests.push(request.right)
          unanswered.messages++
        }
      }
      if (requests.length === 0) return false
      const group = { messages: requests.length, bytes: unanswered.bytes - bytesBefore }
      window.push(group)
      const replies = Effect.suspend(() => answer(requests))
      fork(Effect.map(replies, encode)).addObserver(follow(group))
      return true
    }

    const read = (): void => {
      while (startGroup());
      if (hasWholeBody && (splitter.isEmpty || mayStart())) end ??= { error: splitter.isEmpty ? undefined : incomplete }
      if (end !== undefined || mayStart()) request.resume()
      else request.pause()
      if (end !== undefined && window.length === 0) exchange.end(end.error)
    }

    /** Sends the replies that are next in order. Those of one commit leave in one write. */
    const flush = (): void => {
      flushing = undefined
      const replies: Array<Uint8Array> = []
      while (window[0]?.outcome?._tag === "Success") {
        replies.push(...window[0].outcome.value)
        unanswered.messages -= window[0].messages
        unanswered.bytes -= window[0].bytes
        window.shift()
      }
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
