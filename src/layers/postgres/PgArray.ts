/**
 * Array parameters in Postgres's binary format, which `pg` uses for a Buffer. As text, each element would be escaped
 * here and parsed there, and bytes would double in size. `undefined` is NULL.
 */

const headerBytes = 20

const arrayOf =
  <A>(oid: number, maxSize: (value: A) => number, write: (buffer: Buffer, offset: number, value: A) => number) =>
  (values: ReadonlyArray<A | undefined>): Buffer => {
    let capacity = headerBytes
    for (const value of values) capacity += value === undefined ? 4 : 4 + maxSize(value)
    const buffer = Buffer.allocUnsafe(capacity)
    // One dimension, may hold NULLs, element type, length, first index.
    ;[1, 1, oid, values.length, 1].forEach((field, index) => buffer.writeInt32BE(field, index * 4))
    let offset = headerBytes
    for (const value of values) {
      const size = value === undefined ? -1 : write(buffer, offset + 4, value)
      buffer.writeInt32BE(size, offset)
      offset += 4 + Math.max(size, 0)
    }
    return buffer.subarray(0, offset)
  }

/** A `text[]`. */
export const textArray = arrayOf<string>(
  25,
  (text) => text.length * 3,
  (buffer, offset, text) => buffer.write(text, offset)
)

/** An `integer[]`. */
export const intArray = arrayOf<number>(
  23,
  () => 4,
  (buffer, offset, number) => buffer.writeInt32BE(number, offset) - offset
)

/** A `bytea[]`. */
export const bytesArray = arrayOf<Uint8Array>(
  17,
  (bytes) => bytes.length,
  (buffer, offset, bytes) => {
    buffer.set(bytes, offset)
    return bytes.length
  }
)

const postgresEpochMicros = Date.UTC(2000, 0) * 1000

const writeTime = (buffer: Buffer, offset: number, millis: number) =>
  buffer.writeBigInt64BE(BigInt(Math.round(millis * 1000) - postgresEpochMicros), offset) - offset

/** A `timestamptz[]`, from milliseconds since 1970. */
export const timeArray = arrayOf<number>(1184, () => 8, writeTime)

/** One `timestamptz`. */
export const timeValue = (millis: number): Buffer => {
  const buffer = Buffer.allocUnsafe(8)
  writeTime(buffer, 0, millis)
  return buffer
}
