import { type DescMessage, fromBinary, type MessageShape } from "@bufbuild/protobuf"
import { Either } from "effect"
import { isDenseBinary, valuesPerRequest } from "./Density.js"

/** The message will sit inside a request and a column, whose own limits are 100 levels and `valuesPerRequest`. */
const limits = { depth: 90, values: valuesPerRequest / 2 }

/** Decodes a message that a TaskAction holds in base64. Gives nothing for one that a run service could not take. */
export const decodeEncoded = <Desc extends DescMessage>(
  desc: Desc,
  text: string | undefined
): MessageShape<Desc> | undefined =>
  Either.getOrUndefined(
    Either.try(() => {
      if (text === undefined) return undefined
      const bytes = Buffer.from(text, "base64")
      return isDenseBinary(desc, bytes, limits.values)
        ? undefined
        : fromBinary(desc, bytes, { recursionLimit: limits.depth })
    })
  )
