import { Options } from "@effect/cli"
import { Duration, Option, ParseResult, Redacted, Schema } from "effect"
import { receiptModes } from "../../domain/Receipt.js"
import { watcherDefaults } from "../../services/Watcher.js"
import { setting } from "./Setting.js"

/** A text with something in it. An empty variable is usually a Secret's missing key, and must not mean "unset". */
export const Text = Schema.String.pipe(Schema.filter((text) => text.trim() !== "" || "must not be empty"))

/** A whole number in a range. */
export const WholeNumber = (min: number, max: number) =>
  Schema.String.pipe(
    Schema.filter(
      (text) =>
        (/^\d+$/.test(text) && Number(text) >= min && Number(text) <= max) ||
        `must be a whole number from ${min} to ${max}, not ${JSON.stringify(text)}`
    ),
    Schema.compose(Schema.NumberFromString)
  )

/** One of a few words. */
export const Choice = <const Word extends string>(words: ReadonlyArray<Word>) =>
  Schema.String.pipe(
    Schema.filter((text): text is Word => words.some((word) => word === text), {
      message: ({ actual }) => `must be one of ${words.join(", ")}, not ${JSON.stringify(actual)}`
    })
  )

const unitMillis: Record<string, number> = { ms: 1, s: 1e3, m: 6e4, h: 3.6e6, d: 8.64e7 }
const durationPart = /(\d+(?:\.\d+)?)(ms|s|m|h|d)/g

/** A positive duration such as `2s`, `5m`, `1h30m` or `90d`. */
export const Span = Schema.transformOrFail(Schema.String, Schema.DurationFromSelf, {
  decode: (text, _, ast) => {
    let millis = 0
    for (const [, count, unit = ""] of text.matchAll(durationPart)) millis += Number(count) * (unitMillis[unit] ?? 0)
    return millis > 0 && text.replace(durationPart, "") === ""
      ? ParseResult.succeed(Duration.millis(millis))
      : ParseResult.fail(
          new ParseResult.Type(ast, text, `must be a duration such as 2s, 5m, 1h or 90d, not ${JSON.stringify(text)}`)
        )
  },
  encode: (duration) => ParseResult.succeed(`${Duration.toMillis(duration)}ms`)
})

/** The address of a server. The text is never repeated in the error, since it might hold a password. */
export const HttpUrl = Schema.String.pipe(
  Schema.filter((text) => {
    const url = URL.parse(text)
    if (url?.protocol !== "http:" && url?.protocol !== "https:")
      return "must be a URL that starts with http:// or https://"
    return url.username + url.password === "" || "must not hold a user or password: give a token file instead"
  })
)

const Namespace = Schema.String.pipe(
  Schema.filter(
    (text) =>
      /^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$/.test(text) || `${JSON.stringify(text)} is not a Kubernetes namespace`
  )
)

/** Where the rows are. With neither, the embedded database in `defaultDataDir`. */
export const database = {
  databaseUrl: setting("database-url", Text, "Postgres, as postgres://user:password@host:5432/name.").pipe(
    Options.map(Option.map(Redacted.make))
  ),
  dataDir: setting("data-dir", Text, "The folder of the embedded database. Default: .flyte-recorder")
}

/** The values of `database`. */
export interface DatabaseFlags {
  readonly databaseUrl: Option.Option<Redacted.Redacted>
  readonly dataDir: Option.Option<string>
}

/** Where the TaskActions are. */
export const cluster = {
  namespace: setting("namespace", Namespace, "The namespace of the TaskActions. Without it no cluster is contacted."),
  kubeconfig: setting("kubeconfig", Text, "Default: KUBECONFIG, then ~/.kube/config, then the pod's service account.")
}

/** How the watcher works. */
export const watcher = {
  shards: setting("shards", WholeNumber(1, 1024), `The fibers that report. Default: ${watcherDefaults.shards}`),
  sweepInterval: setting("sweep-interval", Span, "The pause between checks of every TaskAction. Default: 5m"),
  receipt: setting(
    "receipt",
    Choice(receiptModes),
    "The label for a TaskAction whose final state is committed: none, own, or flyte (only where Flyte's watcher does not run). Default: none"
  )
}

/** For programs: one JSON document in place of the table. */
export const json = Options.boolean("json").pipe(Options.withDescription("Print JSON, for programs."))
