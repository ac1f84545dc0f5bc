import { HttpServerResponse } from "@effect/platform"
import { Effect } from "effect"
import { fromApp, type Route } from "./Route.js"

/** A readiness check that takes longer has failed. */
const readyTimeout = "2 seconds"

const ok = HttpServerResponse.text("ok\n")
const notReady = HttpServerResponse.text("not ready\n", { status: 503 })

const probe = (path: string, answer: Effect.Effect<HttpServerResponse.HttpServerResponse>) =>
  fromApp({ matches: (asked) => asked === path, permission: "open" }, answer)

/** `/healthz`, which answers while the process does, and `/readyz`. Both are open to anyone, and give no reason. */
export const healthRoutes = (ready: Effect.Effect<boolean>): Effect.Effect<ReadonlyArray<Route>> =>
  Effect.all([
    probe("/healthz", Effect.succeed(ok)),
    probe(
      "/readyz",
      ready.pipe(
        Effect.timeout(readyTimeout),
        Effect.matchCause({ onFailure: () => notReady, onSuccess: (isReady) => (isReady ? ok : notReady) })
      )
    )
  ])
