import { HttpServerRequest, HttpServerResponse } from "@effect/platform"
import { Effect, type Scope } from "effect"
import manifest from "../../../package.json" with { type: "json" }
import type { RunService } from "../../services/RunService.js"
import * as Status from "../../services/Status.js"
import { fromApp, type Route } from "../http/Route.js"
import * as Prometheus from "./Prometheus.js"

const wrongMethod = HttpServerResponse.text("use GET\n", { status: 405, headers: { allow: "GET, HEAD" } })

const get = (path: string, contentType: string, body: Effect.Effect<string>) =>
  fromApp(
    { matches: (asked) => asked === path, permission: "read" },
    Effect.gen(function* () {
      const { method } = yield* HttpServerRequest.HttpServerRequest
      if (method !== "GET" && method !== "HEAD") return wrongMethod
      return HttpServerResponse.text(yield* body, { contentType, headers: { "cache-control": "no-store" } })
    })
  )

/** `GET /status` and `GET /metrics`, for callers that may read. Both answer while the database is down. */
export const operatorRoutes: Effect.Effect<ReadonlyArray<Route>, never, RunService | Scope.Scope> = Effect.gen(
  function* () {
    const status = yield* Status.make(manifest.version)
    const render = yield* Prometheus.make
    return yield* Effect.all([
      get("/status", "application/json", Effect.map(status, JSON.stringify)),
      get("/metrics", Prometheus.contentType, Effect.flatMap(status, render))
    ])
  }
)
