import { Config, Effect, Layer, Option, Redacted, Schema } from "effect"
import { UsageError } from "./Exit.js"
import { HttpUrl } from "./Flags.js"
import { setting } from "./Setting.js"

/** Where to send traces. */
export const otlpEndpoint = setting(
  "otlp-endpoint",
  HttpUrl,
  "Send traces to this OTLP/HTTP collector, such as http://collector:4318. Default: OTEL_EXPORTER_OTLP_ENDPOINT"
)

/** OpenTelemetry reads an empty variable as unset. */
const variable = (name: string) =>
  Config.string(name).pipe(Config.option, Config.map(Option.filter((text) => text !== "")), Effect.orDie)

/** `key=value,key=value`, percent-encoded. The error never repeats the text, which usually holds a key. */
const parseHeaders = (text: string) =>
  Effect.try({
    try: () => {
      const pairs = text.split(",").filter((pair) => pair.trim() !== "")
      const entries = pairs.map((pair): [string, string] => {
        const [, key = "", value = ""] = /^([^=]*)=(.*)$/.exec(pair) ?? []
        return [key.trim(), decodeURIComponent(value.trim())]
      })
      return Redacted.make(Object.fromEntries(new Headers(entries)))
    },
    catch: () => new UsageError({ message: "OTEL_EXPORTER_OTLP_HEADERS must be key=value pairs, joined by commas" })
  })

/** The OTLP tracer if an endpoint is given. Otherwise its code is not loaded, and no span is made. */
export const tracing = (flag: Option.Option<string>): Layer.Layer<never, UsageError> =>
  Layer.unwrapEffect(
    Effect.gen(function* () {
      const endpoint = Option.isSome(flag) ? flag : yield* variable("OTEL_EXPORTER_OTLP_ENDPOINT")
      if (Option.isNone(endpoint)) return Layer.setTracerEnabled(false)
      if (!Schema.is(HttpUrl)(endpoint.value)) {
        const message = "OTEL_EXPORTER_OTLP_ENDPOINT must be an http:// or https:// URL with no user or password"
        return yield* new UsageError({ message })
      }
      const headers = yield* parseHeaders(Option.getOrElse(yield* variable("OTEL_EXPORTER_OTLP_HEADERS"), () => ""))
      const serviceName = Option.getOrElse(yield* variable("OTEL_SERVICE_NAME"), () => "flyte-recorder")
      const Otlp = yield* Effect.promise(() => import("../telemetry/Otlp.js"))
      return Otlp.layer({ endpoint: endpoint.value, headers, serviceName })
    })
  )
