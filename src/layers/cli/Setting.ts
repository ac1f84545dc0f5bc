import { HelpDoc, Options, ValidationError } from "@effect/cli"
import { Config, Effect, Either, Option, ParseResult, Schema } from "effect"

/** The variable that stands in for a flag. */
export const variableOf = (flag: string): string => `FLYTE_RECORDER_${flag.toUpperCase().replaceAll("-", "_")}`

/** Reads a value from wherever it was given. A bad one is an error that names that flag or variable. */
const resolve = <A>(flag: string, schema: Schema.Schema<A, string>, given: Option.Option<string>) =>
  Effect.gen(function* () {
    const variable = variableOf(flag)
    const text = Option.isSome(given) ? given : yield* Effect.orDie(Config.option(Config.string(variable)))
    if (Option.isNone(text)) return Option.none()
    const value = Schema.decodeEither(schema)(text.value)
    if (Either.isRight(value)) return Option.some(value.right)
    const [issue] = ParseResult.ArrayFormatter.formatErrorSync(value.left)
    const name = Option.isSome(given) ? `--${flag}` : `${variable} (--${flag})`
    return yield* Effect.fail(ValidationError.invalidValue(HelpDoc.p(`${name} ${issue?.message}`)))
  })

/** An optional flag that can also be given as its `FLYTE_RECORDER_*` variable. The flag wins. */
export const setting = <A>(
  flag: string,
  schema: Schema.Schema<A, string>,
  description: string
): Options.Options<Option.Option<A>> =>
  Options.text(flag).pipe(
    Options.withDescription(`${description} [${variableOf(flag)}]`),
    Options.optional,
    Options.mapEffect((given) => resolve(flag, schema, given))
  )

const Switch = Schema.String.pipe(
  Schema.filter((text) => text === "true" || text === "false" || `must be true or false, not ${JSON.stringify(text)}`)
)

/** A flag with no value that can also be given as its variable, set to `true`. */
export const switchSetting = (flag: string, description: string): Options.Options<boolean> =>
  Options.boolean(flag).pipe(
    Options.withDescription(`${description} [${variableOf(flag)}]`),
    Options.mapEffect((isSet) => resolve(flag, Switch, isSet ? Option.some("true") : Option.none())),
    Options.map(Option.contains("true"))
  )

/** What a command's handler gets for a group of flags. */
export type FlagValues<Flags> = {
  readonly [Name in keyof Flags]: Flags[Name] extends Options.Options<infer Value> ? Value : never
}
