import * as OtlpSerialization from "@effect/opentelemetry/OtlpSerialization"
import * as OtlpTracer from "@effect/opentelemetry/OtlpTracer"
import { FetchHttpClient, HttpClient, HttpClientError } from "@effect/platform"
import { Effect, Layer, Option, Redacted, Tracer } from "effect"
import manifest from "../../../package.json" with { type: "json" }
import * as FailureLog from "../../services/FailureLog.js"

/** Where traces go. */
export interface Options {
  /** The collector's base URL for OTLP over HTTP, without `/v1/traces`. */
  readonly endpoint: string
  readonly headers: Redacted.Redacted<Record<string, string>>
  readonly serviceName: string
}

/** OTLP's own default. Without one, a collector that hangs would gather batches in memory. */
const exportTimeout = "10 seconds"

/** The exporter drops spans in silence, so failures are logged here. */
const client = Effect.map(HttpClient.HttpClient, (http) => {
  const log = FailureLog.make("traces", "Traces could not be exported")
  return HttpClient.transform(HttpClient.filterStatusOk(http), (response, request) =>
    response.pipe(
      Effect.timeoutFail({
        duration: exportTimeout,
        onTimeout: () => new HttpClientError.RequestError({ request, reason: "Transport", description: "no answer" })
      }),
      Effect.tapBoth({ onFailure: (error) => log.failed(error), onSuccess: () => log.recovered })
    )
  )
})

/** The library would export every span. A caller that has decided against a trace is followed. */
const followingSampling = (exporting: Tracer.Tracer, silent: Tracer.Tracer) =>
  Tracer.make({
    context: (run) => run(),
    span: (name, parent, ...rest) =>
      Option.exists(parent, ({ sampled }) => !sampled)
        ? Object.assign(silent.span(name, parent, ...rest), { sampled: false })
        : exporting.span(name, parent, ...rest)
  })

/** Exports spans in batches, and the last ones when its scope closes. A collector that is away delays no call. */
export const layer = ({ endpoint, headers, serviceName }: Options): Layer.Layer<never> =>
  Effect.gen(function* () {
    const exporting = yield* OtlpTracer.make({
      url: endpoint.replace(/\/*$/, "/v1/traces"),
      headers: Redacted.value(headers),
      resource: { serviceName, serviceVersion: manifest.version },
      shutdownTimeout: "1 second"
    })
    return Layer.setTracer(followingSampling(exporting, yield* Effect.tracer))
  }).pipe(
    Effect.provideServiceEffect(HttpClient.HttpClient, client),
    Layer.unwrapScoped,
    Layer.provide([FetchHttpClient.layer, OtlpSerialization.layerJson])
  )
