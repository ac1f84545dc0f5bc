import { Effect, Option, Schema } from "effect"
import type { ClusterUnavailable } from "../../services/Cluster.js"
import { failure, type Request, type Response } from "./ApiClient.js"

/** How much of the API server's own message an error repeats. */
const messageCharacters = 500

/** Kubernetes' account of a failure. */
export const Status = Schema.Struct({
  kind: Schema.Literal("Status"),
  code: Schema.Number,
  message: Schema.optional(Schema.String),
  details: Schema.optional(
    Schema.Struct({
      name: Schema.optional(Schema.String),
      kind: Schema.optional(Schema.String),
      causes: Schema.optional(Schema.Array(Schema.Struct({ reason: Schema.optional(Schema.String) })))
    })
  )
})
export type Status = typeof Status.Type

const decodeStatus = Schema.decodeOption(Schema.parseJson(Status))

/** The status of a failed call. Any other body is left out: a proxy's error page can echo our headers. */
export const statusOf = (response: Response): Effect.Effect<Status, ClusterUnavailable> =>
  Effect.map(response.text, (text) =>
    Option.getOrElse(decodeStatus(text), (): Status => ({ kind: "Status", code: response.status }))
  )

/** A reader of the body of a successful call. The error does not quote the body, which holds users' task specs. */
export const bodyOf = <A, I>(schema: Schema.Schema<A, I>) => {
  const decode = Schema.decodeOption(Schema.parseJson(schema))
  return (request: Request, response: Response): Effect.Effect<A, ClusterUnavailable> =>
    Effect.flatMap(response.text, (text) =>
      Effect.mapError(decode(text), () => failure(request, "the answer is not a Kubernetes API server's JSON"))
    )
}

const advice: Readonly<Record<number, string>> = {
  401: "The credentials were read again and still refused; renew them",
  403: "Bind a Role that allows get, list and watch on taskactions.flyte.org in this namespace, and patch for receipts",
  404: "Check that this is the cluster where Flyte runs, and that it has the CRD taskactions.flyte.org",
  410: "The list expired before its last page, and must start again"
}

/** The error for a failed call, with what to do about it. */
export const refusal = (request: Request, { code, message }: Status): ClusterUnavailable =>
  failure(
    request,
    [`the API server answered ${code}${message ? ` (${message.slice(0, messageCharacters)})` : ""}`, advice[code]]
      .filter((part) => part !== undefined)
      .join(". ")
  )
