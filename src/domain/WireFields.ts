/** Works on the fields of an encoded message, for parts that need not be decoded or encoded again. */
import type { DescField } from "@bufbuild/protobuf"
import { BinaryReader, BinaryWriter, WireType } from "@bufbuild/protobuf/wire"

/** An encoded message, taken apart. */
export interface Parted {
  /** Each value of one field, still encoded. */
  readonly values: Array<Uint8Array>
  /** The stretches of the message that hold its other fields. */
  readonly rest: Array<Uint8Array>
}

/** Takes a field that holds messages out of an encoded message, and decodes nothing. It throws if that is malformed. */
export const partAt = (field: DescField, message: Uint8Array): Parted => {
  const reader = new BinaryReader(message)
  const parted: Parted = { values: [], rest: [] }
  let restStart = 0
  const endRest = (end: number) => end > restStart && parted.rest.push(message.subarray(restStart, end))
  while (reader.pos < reader.len) {
    const start = reader.pos
    const [number, wireType] = reader.tag()
    if (number !== field.number || wireType !== WireType.LengthDelimited) {
      reader.skip(wireType, number)
      continue
    }
    endRest(start)
    parted.values.push(reader.bytes())
    restStart = reader.pos
  }
  endRest(reader.len)
  return parted
}

/** Shared, since a new writer allocates more than these few bytes. `finish` empties it. */
const heads = new BinaryWriter()

/** An encoded message with one more field, whose value is encoded too. */
export const withField = (message: Uint8Array, field: DescField, value: Uint8Array): Uint8Array =>
  Buffer.concat([message, heads.tag(field.number, WireType.LengthDelimited).uint32(value.length).finish(), value])

/** An encoded message with a new value for a number. A field that is appended replaces the one before it. */
export const withNumber = (message: Uint8Array, field: DescField, value: number): Uint8Array =>
  Buffer.concat([message, heads.tag(field.number, WireType.Varint).uint32(value).finish()])
