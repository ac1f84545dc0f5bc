import { Context, Effect, Layer, type Scope } from "effect"
import type { RunQueries } from "../../services/RunQueries.js"
import type { RunService } from "../../services/RunService.js"
import { makeHandler, permissionFor } from "../connect/Routes.js"
import * as RpcRoute from "../rpc/RpcRoute.js"
import type * as Access from "./Access.js"
import { limitCalls } from "./CallLimit.js"
import type { ServerSetupFailed, TokenFileInvalid } from "./Errors.js"
import { healthRoutes } from "./Health.js"
import * as Mount from "./Mount.js"
import type { Route } from "./Route.js"
import * as Server from "./Server.js"

/** The running server's address. */
export class RecorderServer extends Context.Tag("flyte-recorder/RecorderServer")<RecorderServer, Server.Server>() {}

const connectRoutes = Effect.map(makeHandler, (handler) =>
  (["write", "read"] as const).map((permission): Route => ({
    matches: (path) => permissionFor(path) === permission,
    permission,
    handle: (request, response, call) => handler(request, response, call.keepOpen)
  }))
)

/** The whole API: Flyte's services over Connect and gRPC, and `/rpc`. */
export const apiRoutes: Effect.Effect<
  ReadonlyArray<Route>,
  never,
  RunService | RunQueries | Scope.Scope
> = Effect.zipWith(connectRoutes, RpcRoute.make, (connect, rpc) => limitCalls([...connect, rpc]))

/** Serves the API, `/healthz` and `/readyz`, by default on 127.0.0.1:8090. */
export const layer = (
  options: Server.Options = {}
): Layer.Layer<RecorderServer, ServerSetupFailed | TokenFileInvalid, RunService | RunQueries> =>
  Layer.scoped(
    RecorderServer,
    Effect.flatMap(Effect.all([apiRoutes, healthRoutes(Effect.succeed(true))]), (routes) =>
      Server.make({ ...options, routes: routes.flat() })
    )
  )

/** The API as a request listener, or middleware, for a Node server of your own. */
export const makeListener = (access?: Access.Options) =>
  Effect.flatMap(apiRoutes, (routes) => Mount.listener(routes, access))

/** The API as an @effect/platform app, for `HttpRouter.mountApp` on `NodeHttpServer`. */
export const makeHttpApp = (access?: Access.Options) =>
  Effect.flatMap(apiRoutes, (routes) => Mount.httpApp(routes, access))
