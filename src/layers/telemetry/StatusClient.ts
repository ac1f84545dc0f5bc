import { HttpClientResponse } from "@effect/platform"
import { NodeHttpClient } from "@effect/platform-node"
import { Effect, Redacted, Schema } from "effect"
import { refusalCodes, RequestRefused, Unavailable } from "../../domain/Errors.js"
import { Status } from "../../services/Status.js"
import type { Options } from "../connect/Channel.js"

const deadline = "7 seconds"

const reasonOf = HttpClientResponse.schemaBodyJson(Schema.Struct({ message: Schema.String }))

/** Asks a running recorder for its status. */
export const fetchStatus = (options: Options): Effect.Effect<Status, Unavailable | RequestRefused> => {
  const url = options.url.replace(/\/*$/, "/status")
  const noAnswer = (why: string) => new Unavailable({ message: `no answer from ${new URL(url).origin}: ${why}` })
  return Effect.gen(function* () {
    const agent = yield* NodeHttpClient.makeAgent({ ca: options.ca })
    const client = yield* Effect.provideService(NodeHttpClient.make, NodeHttpClient.HttpAgent, agent)
    const token = options.token && (yield* options.token)
    const response = yield* Effect.mapError(
      client.get(url, { headers: token ? { authorization: `Bearer ${Redacted.value(token)}` } : {} }),
      ({ cause, message }) => noAnswer(cause instanceof Error ? cause.message || message : message)
    )
    const code = refusalCodes[response.status]
    if (code !== undefined) {
      const { message } = yield* Effect.orElseSucceed(reasonOf(response), () => ({
        message: `HTTP ${response.status}`
      }))
      return yield* new RequestRefused({ code, message })
    }
    return yield* Effect.mapError(
      HttpClientResponse.schemaBodyJson(Status)(response),
      () => new Unavailable({ message: `${url} answered HTTP ${response.status}, and not with a recorder's status` })
    )
  }).pipe(Effect.scoped, Effect.timeoutFail({ duration: deadline, onTimeout: () => noAnswer(`waited ${deadline}`) }))
}
