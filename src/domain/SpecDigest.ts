import { type DescMessage, type JsonValue, type MessageShape, toBinary, toJson } from "@bufbuild/protobuf"
import { Either } from "effect"
import { LRUCache } from "lru-cache"
import { hash } from "node:crypto"

// A hash is held as 32 one-byte characters: such strings join and sort as the bytes would, and cost no Buffer each.
const hashBytes = (tag: string, bytes: string): string => hash("sha256", Buffer.from(tag + bytes, "latin1"), "binary")

/** Field names and most values recur from spec to spec. */
const textHashes = new LRUCache<string, string>({
  max: 10_000,
  maxSize: 2_000_000,
  sizeCalculation: (_, text) => text.length + 1,
  memoMethod: (text) => hash("sha256", `u${text}`, "binary")
})

/** Sign, exponent and binary mantissa, where the magnitude is mantissa × 2^exponent and 0.5 < mantissa ≤ 1. */
const normalNumber = (number: number): string => {
  if (number === 0) return "+0:"
  let mantissa = Math.abs(number)
  let exponent = 0
  for (; mantissa > 1; exponent++) mantissa /= 2
  for (; mantissa <= 0.5; exponent--) mantissa *= 2
  return `${number < 0 ? "-" : "+"}${exponent}:${mantissa.toString(2).replace(".", "")}`
}

const objectHash = (value: JsonValue): string => {
  if (value === null) return hashBytes("n", "")
  if (typeof value === "string") return textHashes.memo(value)
  if (typeof value === "boolean") return hashBytes("b", value ? "1" : "0")
  if (typeof value === "number") return hashBytes("f", normalNumber(value))
  if (Array.isArray(value)) return hashBytes("l", value.map(objectHash).join(""))
  const entries = Object.entries(value).map(([key, field]) => textHashes.memo(key) + objectHash(field))
  return hashBytes("d", entries.sort().join(""))
}

/** The ObjectHash of a JSON value, in base64. */
export const jsonDigest = (value: JsonValue): string => Buffer.from(objectHash(value), "latin1").toString("base64")

/** A spec as `task_specs` stores it. */
export interface StoredSpec {
  readonly digest: string
  readonly bytes: Uint8Array
}

/**
 * Flyte's digest is the ObjectHash of the spec's JSON. Fields that we do not know are missing from ours, and two specs
 * that differ only there must not share a row; such a spec goes by the hash of its bytes, which costs one spare row.
 */
const digestOf = <Desc extends DescMessage>(desc: Desc, spec: MessageShape<Desc>, bytes: Uint8Array): string => {
  const allKnown = toBinary(desc, spec, { writeUnknownFields: false }).length === bytes.length
  const digest = allKnown ? Either.getOrUndefined(Either.try(() => jsonDigest(toJson(desc, spec)))) : undefined
  return digest ?? hash("sha256", bytes, "base64")
}

/** Digests by the hash of the encoded spec: a fan-out repeats one spec thousands of times. */
const digests = new LRUCache<string, string>({ max: 20_000 })

/** Encodes a `TaskSpec` or `TraceSpec` and finds its digest. */
export const storedSpec = <Desc extends DescMessage>(desc: Desc, spec: MessageShape<Desc>): StoredSpec => {
  const bytes = toBinary(desc, spec)
  const key = desc.name + hash("sha256", bytes, "binary")
  const stored = { digest: digests.get(key) ?? digestOf(desc, spec, bytes), bytes }
  digests.set(key, stored.digest)
  return stored
}
