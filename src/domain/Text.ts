import { hash } from "node:crypto"
import { Limits } from "./Limits.js"

/** Whether a text is longer than this in UTF-8. The first test spares short texts the count. */
export const exceeds = (text: string, bytes: number): boolean =>
  text.length * 3 > bytes && Buffer.byteLength(text) > bytes

const firstBytes = (text: string, bytes: number): string =>
  text.slice(0, new TextEncoder().encodeInto(text, new Uint8Array(bytes)).read)

/** A text that a Postgres column can hold, which rules out NUL and half a surrogate pair. */
export const storable = (text: string): string => text.toWellFormed().replaceAll("\0", "\uFFFD")

/** A message within the limit. One that was cut says so at its end. */
export const cutMessage = (text: string): string =>
  exceeds(text, Limits.messageBytes)
    ? `${firstBytes(text, Limits.messageBytes - 64)}\n[truncated from ${Buffer.byteLength(text)} bytes]`
    : text

/** Whether a text can be part of a key or an index entry as it is. */
export const isValidName = (name: string): boolean =>
  !exceeds(name, Limits.nameBytes) && name.isWellFormed() && !name.includes("\0")

/** A valid name for any text. One that had to change ends in a hash, so that distinct names stay distinct. */
export const validName = (name: string): string =>
  isValidName(name)
    ? name
    : `${firstBytes(storable(name), Limits.nameBytes - 17)}~${hash("sha256", JSON.stringify(name)).slice(0, 16)}`
