import type { Message } from "@bufbuild/protobuf"

const kept = new WeakMap<Message, Uint8Array>()

/** Remembers a message's bytes, so that it is not encoded again. Only for a message that nobody will change. */
export const keepBytes = <A extends Message>(message: A, bytes: Uint8Array): A => {
  kept.set(message, bytes)
  return message
}

/** The bytes that were kept for a message, if any. */
export const keptBytes = (message: Message): Uint8Array | undefined => kept.get(message)
