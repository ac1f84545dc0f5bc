import { type DescMessage, fromBinary, isMessage, type MessageShape, toBinary } from "@bufbuild/protobuf"
import { Either, Option, ParseResult, Schema } from "effect"
import { isDenseBinary, tooDense, valuesPerRequest } from "./Density.js"

/** One of Flyte's messages as a Schema. It is encoded as base64 of its binary form, which keeps unknown fields. */
export const protoSchema = <Desc extends DescMessage>(
  desc: Desc,
  fromBase64 = (text: string): MessageShape<Desc> => fromBinary(desc, Buffer.from(text, "base64"))
): Schema.Schema<MessageShape<Desc>, string> =>
  Schema.transformOrFail(
    Schema.String,
    Schema.declare((input): input is MessageShape<Desc> => isMessage(input, desc), { identifier: desc.typeName }),
    {
      decode: (text, _, ast) =>
        Either.try({
          try: () => {
            const isDense = text.length > valuesPerRequest && isDenseBinary(desc, Buffer.from(text, "base64"))
            return isDense ? Option.none() : Option.some(fromBase64(text))
          },
          catch: () => `not base64 of a ${desc.typeName}`
        }).pipe(
          Either.flatMap(Either.fromOption(() => tooDense)),
          Either.mapLeft((problem) => new ParseResult.Type(ast, text, problem))
        ),
      encode: (message) => ParseResult.succeed(Buffer.from(toBinary(desc, message)).toString("base64"))
    }
  )
