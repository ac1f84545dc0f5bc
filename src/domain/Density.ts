/** Two bytes on the wire can decode to an object of hundreds, so a message's size alone does not bound its memory. */
import type { DescField, DescMessage } from "@bufbuild/protobuf"
import { ScalarType } from "@bufbuild/protobuf"
import { BinaryReader, WireType } from "@bufbuild/protobuf/wire"

/** The fields and list items of one request, at every depth. `Limits.eventsPerCall` plain events have half as many. */
export const valuesPerRequest = 500_000

/** Up to this size a message cannot hold too many values, and is not looked at. */
const harmlessBytes = valuesPerRequest

/** What a caller is told. */
export const tooDense = `the request holds more than ${valuesPerRequest} values`

/** The decoder refuses what lies deeper. */
const deepest = 100

const [quote, backslash, comma, openBrace, openBracket] = Buffer.from('"\\,{[')

/** Whether JSON text holds more than `valuesPerRequest` values. */
export const isDenseJson = (text: Uint8Array): boolean => {
  if (text.length <= harmlessBytes) return false
  let values = 0
  let inString = false
  for (let at = 0; at < text.length && values <= valuesPerRequest; at++) {
    const byte = text[at]
    if (byte === quote) inString = !inString
    else if (inString && byte === backslash) at++
    else if (!inString && (byte === comma || byte === openBrace || byte === openBracket)) values++
  }
  return values > valuesPerRequest
}

/** The fields of a message, or of an entry of a map. */
type Shape = DescMessage | (DescField & { readonly fieldKind: "map" })

const mapValueNumber = 2

/** What a field that has a length holds: more fields, packed numbers, or one value. */
const contentOf = (shape: Shape, number: number): Shape | "numbers" | undefined => {
  if (shape.kind === "field") return number === mapValueNumber ? shape.message : undefined
  const field = shape.fields.find((field) => field.number === number)
  if (field?.fieldKind === "map") return field
  if (field?.fieldKind !== "list" || field.message !== undefined) return field?.message
  return field.scalar === ScalarType.STRING || field.scalar === ScalarType.BYTES ? undefined : "numbers"
}

/** Whether a binary message holds more than `limit` values. It throws on one that is malformed. */
export const isDenseBinary = (desc: DescMessage, message: Uint8Array, limit = valuesPerRequest): boolean => {
  if (message.length <= limit) return false
  const reader = new BinaryReader(message)
  let values = 0
  const count = (shape: Shape, end: number, depth: number): void => {
    while (reader.pos < end && ++values <= limit) {
      const [number, wireType] = reader.tag()
      // A map's entry is a level here, and none to the decoder.
      const isNested = wireType === WireType.LengthDelimited && depth < 2 * deepest
      const content = isNested ? contentOf(shape, number) : undefined
      if (content === undefined) reader.skip(wireType, number, deepest)
      else if (content === "numbers") values += reader.bytes().length
      else count(content, reader.uint32() + reader.pos, depth + 1)
    }
  }
  count(desc, message.length, 0)
  return values > limit
}
