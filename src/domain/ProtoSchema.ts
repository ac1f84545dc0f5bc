import { type DescMessage, fromBinary, isMessage, type MessageShape, toBinary } from "@bufbuild/protobuf"
import { ParseResult, Schema } from "effect"

/** One of Flyte's messages as a Schema. It is encoded as base64 of its binary form, which keeps unknown fields. */
export const protoSchema = <Desc extends DescMessage>(desc: Desc): Schema.Schema<MessageShape<Desc>, string> =>
  Schema.transformOrFail(
    Schema.String,
    Schema.declare((input): input is MessageShape<Desc> => isMessage(input, desc), { identifier: desc.typeName }),
    {
      decode: (text, _, ast) =>
        ParseResult.try({
          try: () => fromBinary(desc, Buffer.from(text, "base64")),
          catch: () => new ParseResult.Type(ast, text, `not base64 of a ${desc.typeName}`)
        }),
      encode: (message) => ParseResult.succeed(Buffer.from(toBinary(desc, message)).toString("base64"))
    }
  )
