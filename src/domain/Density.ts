/** Two bytes on the wire can decode to an object of hundreds, so a message's size alone does not bound its memory. */
import type { DescMessage } from "@bufbuild/protobuf"
import { countValues } from "./WireWalk.js"

/** The fields and list items of one request, at every depth. `Limits.eventsPerCall` plain events have half as many. */
export const valuesPerRequest = 500_000

/** Up to this size a message cannot hold too many values, and is not looked at. */
const harmlessBytes = valuesPerRequest

/** What a caller is told. */
export const tooDense = `the request holds more than ${valuesPerRequest} values`

/** The decoder refuses more than 100 levels. A map's entry is none to it, and one to the count. */
const deepest = 200

const [quote, backslash, comma, openBrace, openBracket] = Buffer.from('"\\,{[')

/** Roughly what a decoded value holds, beside its own bytes. */
const bytesPerValue = 64

const countJsonValues = (text: Uint8Array): number => {
  let values = 0
  let inString = false
  for (let at = 0; at < text.length && values <= valuesPerRequest; at++) {
    const byte = text[at]
    if (byte === quote) inString = !inString
    else if (inString && byte === backslash) at++
    else if (!inString && (byte === comma || byte === openBrace || byte === openBracket)) values++
  }
  return values
}

/** Whether JSON text holds more than `valuesPerRequest` values. */
export const isDenseJson = (text: Uint8Array): boolean =>
  text.length > harmlessBytes && countJsonValues(text) > valuesPerRequest

/** Roughly the memory that a message holds once it is decoded. */
export const decodedBytes = (format: DescMessage | "json", message: Uint8Array): number => {
  const values = format === "json" ? countJsonValues(message) : countValues(format, message, valuesPerRequest, deepest)
  return message.length + bytesPerValue * (values ?? message.length)
}

/** Whether a binary message holds more than `limit` values. It throws on one that is malformed. */
export const isDenseBinary = (desc: DescMessage, message: Uint8Array, limit = valuesPerRequest): boolean => {
  if (message.length <= limit) return false
  const values = countValues(desc, message, limit, deepest)
  if (values === undefined) throw new Error("its encoding is malformed, or nested too deeply")
  return values > limit
}
