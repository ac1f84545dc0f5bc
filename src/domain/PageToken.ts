import { Option, Schema } from "effect"
import { hash } from "node:crypto"
import type { Value } from "./ListFilter.js"

/** A row's value in each column of a list's order. */
export type Position = ReadonlyArray<Value | undefined>

const decodePosition = Schema.decodeOption(
  Schema.parseJson(Schema.Array(Schema.NullOr(Schema.Union(Schema.String, Schema.Int))))
)

/** Catches a token that was damaged, made up or meant for another list. A token grants nothing, so it needs no secret. */
const checksum = (list: string, payload: string) => hash("sha256", `${list}\n${payload}`, "base64url").slice(0, 16)

/** The token for the rows after a position. `list` is any text that identifies the list. */
export const pageToken = (list: string, position: Position): string => {
  const payload = Buffer.from(JSON.stringify(position)).toString("base64url")
  return `${payload}.${checksum(list, payload)}`
}

/** The position in a token, if the token was made for this list. */
export const positionOf = (list: string, token: string): Position | undefined => {
  const [payload = ""] = token.split(".", 1)
  if (token !== `${payload}.${checksum(list, payload)}`) return undefined
  const position = decodePosition(Buffer.from(payload, "base64url").toString())
  return Option.getOrUndefined(position)?.map((value) => value ?? undefined)
}
