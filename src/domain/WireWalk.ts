/** Walks a binary message without decoding it, which is many times faster and allocates nothing. */
import { type DescField, type DescMessage, ScalarType } from "@bufbuild/protobuf"
import { WireType } from "@bufbuild/protobuf/wire"
import { isUtf8 } from "node:buffer"

/** What a field must look like. `inside` is what its length covers: more fields, text, or bytes. */
interface Expected {
  readonly wireType: WireType
  readonly inside?: Layout | "text"
  readonly isList?: boolean
}

/** By field number. */
type Layout = Map<number, Expected>

const wireTypes: Partial<Record<ScalarType, WireType>> = {
  [ScalarType.STRING]: WireType.LengthDelimited,
  [ScalarType.BYTES]: WireType.LengthDelimited,
  [ScalarType.DOUBLE]: WireType.Bit64,
  [ScalarType.FIXED64]: WireType.Bit64,
  [ScalarType.SFIXED64]: WireType.Bit64,
  [ScalarType.FLOAT]: WireType.Bit32,
  [ScalarType.FIXED32]: WireType.Bit32,
  [ScalarType.SFIXED32]: WireType.Bit32
}

const expectedOf = ({ message, scalar }: Partial<Pick<DescField, "message" | "scalar">>): Expected =>
  message
    ? { wireType: WireType.LengthDelimited, inside: layoutOf(message) }
    : {
        wireType: (scalar && wireTypes[scalar]) ?? WireType.Varint,
        inside: scalar === ScalarType.STRING ? "text" : undefined
      }

const layouts = new WeakMap<DescMessage, Layout>()

const layoutOf = (desc: DescMessage): Layout => {
  const known = layouts.get(desc)
  if (known) return known
  const layout: Layout = new Map()
  layouts.set(desc, layout)
  for (const field of desc.fields) {
    const entry =
      field.fieldKind === "map" &&
      new Map<number, Expected>().set(1, expectedOf({ scalar: field.mapKey })).set(2, expectedOf(field))
    const { inside, wireType } = entry ? { wireType: WireType.LengthDelimited, inside: entry } : expectedOf(field)
    layout.set(field.number, { wireType, inside, isList: field.fieldKind === "list" })
  }
  return layout
}

class Walk {
  values = 0
  private at = 0

  constructor(
    private readonly bytes: Uint8Array,
    private readonly limit: number,
    private readonly deepest: number
  ) {}

  /** Whether the fields up to `end` are well formed, as far as the limit lets it look. */
  fields(layout: Layout, end: number, depth: number): boolean {
    while (this.at < end) {
      if (++this.values > this.limit) return true
      const tag = this.size()
      const expected = layout.get(tag >>> 3)
      const wireType: WireType = tag & 7
      if (tag < 8) return false
      if (expected === undefined || expected.wireType === wireType) {
        if (!this.value(wireType, expected?.inside, end, depth)) return false
      } else if (!expected.isList || wireType !== WireType.LengthDelimited || !this.packed(expected.wireType, end)) {
        return false
      }
    }
    return this.at === end || this.values > this.limit
  }

  private value(wireType: WireType, inside: Expected["inside"], outerEnd: number, depth: number): boolean {
    if (wireType === WireType.Varint) return this.varint()
    if (wireType === WireType.Bit32 || wireType === WireType.Bit64) {
      this.at += wireType === WireType.Bit32 ? 4 : 8
      return true
    }
    const size = wireType === WireType.LengthDelimited ? this.size() : -1
    const [start, end] = [this.at, this.at + size]
    if (size < 0 || end > outerEnd) return false
    if (typeof inside === "object") return depth < this.deepest && this.fields(inside, end, depth + 1)
    this.at = end
    return inside === undefined || this.isText(start, end)
  }

  private packed(wireType: WireType, outerEnd: number): boolean {
    const size = this.size()
    const end = this.at + size
    if (size < 0 || end > outerEnd) return false
    for (; this.at < end; this.values++) if (!this.value(wireType, undefined, end, 0)) return false
    return this.at === end
  }

  private isText(start: number, end: number): boolean {
    for (let at = start; at < end; at++) if (this.byte(at) > 0x7f) return isUtf8(this.bytes.subarray(at, end))
    return true
  }

  /** Skips a number of up to 64 bits. */
  private varint(): boolean {
    for (let count = 1; count < 10; count++) if (this.byte(this.at++) < 0x80) return true
    return this.byte(this.at++) <= 1
  }

  /** Reads a tag or a length; -1 if it has more than 31 bits. */
  private size(): number {
    let size = 0
    for (let shift = 0; shift < 28; shift += 7) {
      const byte = this.byte(this.at++)
      size |= (byte & 0x7f) << shift
      if (byte < 0x80) return size
    }
    const last = this.byte(this.at++)
    return last < 8 ? size | (last << 28) : -1
  }

  private byte(at: number): number {
    return this.bytes[at] ?? 0xff
  }
}

/**
 * The number of fields and list items in a message, at every depth; counting stops soon after the limit. Gives nothing
 * for one that is nested too deeply, or that decoders may disagree on: the library overlooks a wrong wire type, and a
 * field that outruns its parent.
 */
export const countValues = (
  desc: DescMessage,
  message: Uint8Array,
  limit: number,
  deepest: number
): number | undefined => {
  const walk = new Walk(message, limit, deepest)
  return walk.fields(layoutOf(desc), message.length, 0) ? walk.values : undefined
}
