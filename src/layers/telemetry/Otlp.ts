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

/** A stream can last for days, and so can a fiber that it started. Their later work is not added to its trace. */
const longestParentNanos = 60_000_000_000n

const isWanted = (name: string, parent: Tracer.AnySpan | undefined, startTime: bigint): boolean => {
  // @effect/sql makes a span for every statement, also for those of the background.
  if (parent === undefined) return !name.startsWith("sql.")
  if (!parent.sampled || parent._tag === "ExternalSpan") return parent.sampled
  return parent.status._tag === "Started" && startTime - parent.status.startTime < longestParentNanos
}

/** The library would export every span, even in a trace that its caller has decided against. */
const sampling = (exporting: Tracer.Tracer, silent: Tracer.Tracer) =>
  Tracer.make({
    context: (run) => run(),
    span: (...start) => {
      const [name, parent, , , startTime] = start
      return isWanted(name, Option.getOrUndefined(parent), startTime)
        ? exporting.span(...start)
        : Object.assign(silent.span(...start), { sampled: false })
    }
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
    return Layer.setTracer(sampling(exporting, yield* Effect.tracer))
  }).pipe(
    Effect.provideServiceEffect(HttpClient.HttpClient, client),
    Layer.unwrapScoped,
    Layer.provide([FetchHttpClient.layer, OtlpSerialization.layerJson])
  )
