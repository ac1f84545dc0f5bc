import { Context, Effect, Layer, type Scope } from "effect"
import { InternalRunService } from "../../domain/idl/flyteidl2/workflow/internal_run_service_pb.js"
import { RunService as FlyteRunService } from "../../domain/idl/flyteidl2/workflow/run_service_pb.js"
import type { RunQueries } from "../../services/RunQueries.js"
import type { RunService } from "../../services/RunService.js"
import { makeHandler, permissionFor } from "../connect/Routes.js"
import * as RpcRoute from "../rpc/RpcRoute.js"
import type * as Access from "./Access.js"
import type { ServerSetupFailed, TokenFileInvalid } from "./Errors.js"
import { healthRoutes } from "./Health.js"
import * as Mount from "./Mount.js"
import type { Route, StreamOptions } from "./Route.js"
import * as Server from "./Server.js"

/** The running server's address. */
export class RecorderServer extends Context.Tag("flyte-recorder/RecorderServer")<RecorderServer, Server.Server>() {}

/** By path, because gRPC has one content type for unary calls and streams. */
const streams = new Map<string, StreamOptions>(
  [...FlyteRunService.methods, ...InternalRunService.methods]
    .filter(({ methodKind }) => methodKind !== "unary")
    .map(({ parent, name, methodKind }) => [
      `/${parent.typeName}/${name}`,
      { duplex: methodKind !== "server_streaming" }
    ])
)

const connectRoutes = Effect.map(makeHandler, (handler) =>
  (["write", "read"] as const).map((permission): Route => ({
    matches: (path) => permissionFor(path) === permission,
    permission,
    handle: (request, response, call) => {
      const stream = streams.get(call.path)
      if (stream !== undefined) call.keepOpen(stream)
      handler(request, response)
    }
  }))
)

/** The whole API: Flyte's services over Connect and gRPC, and `/rpc`. */
export const apiRoutes: Effect.Effect<
  ReadonlyArray<Route>,
  never,
  RunService | RunQueries | Scope.Scope
> = Effect.zipWith(connectRoutes, RpcRoute.make, (connect, rpc) => [...connect, rpc])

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
