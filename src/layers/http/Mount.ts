import { type HttpApp, HttpServerError, HttpServerRequest, HttpServerResponse } from "@effect/platform"
import { NodeHttpServerRequest } from "@effect/platform-node"
import { Effect, type Scope } from "effect"
import * as Access from "./Access.js"
import type { ServerSetupFailed, TokenFileInvalid } from "./Errors.js"
import type { NodeRequest, NodeResponse, Route } from "./Route.js"
import * as Router from "./Router.js"

/** A Node request listener, and middleware too: `next` gets the requests that are not ours, instead of a 404. */
export type Listener = (request: NodeRequest, response: NodeResponse, next?: () => void) => void

type Mounted<A> = Effect.Effect<A, ServerSetupFailed | TokenFileInvalid, Scope.Scope>

/**
 * Routes for a `node:http` or `node:http2` server of your own, to be put before any body parser. Connection limits and
 * shutdown are that server's.
 */
export const listener = (routes: ReadonlyArray<Route>, access: Access.Options = {}): Mounted<Listener> =>
  Effect.gen(function* () {
    const router = yield* Router.make(routes, yield* Access.make(access))
    return (request, response, next = () => Router.notFound(response)) => {
      if (!router(request, response)) next()
    }
  })

/**
 * Routes as an app for `NodeHttpServer`, to serve or to give to `HttpRouter.mountApp`. They write to Node's response
 * themselves, so middleware sees the status but cannot change the answer.
 */
export const httpApp = (
  routes: ReadonlyArray<Route>,
  access: Access.Options = {}
): Mounted<HttpApp.Default<HttpServerError.RouteNotFound>> =>
  Effect.map(listener(routes, access), (listen) =>
    Effect.flatMap(HttpServerRequest.HttpServerRequest, (request) =>
      Effect.async<HttpServerResponse.HttpServerResponse, HttpServerError.RouteNotFound>((resume) => {
        const incoming = NodeHttpServerRequest.toIncomingMessage(request)
        const response = NodeHttpServerRequest.toServerResponse(request)
        // Without the prefix that it is mounted under.
        incoming.url = request.url
        response.once("close", () => {
          // The platform writes a head of its own to a response that has not ended, as when the client left.
          response.end()
          resume(Effect.succeed(HttpServerResponse.empty({ status: response.statusCode })))
        })
        listen(incoming, response, () => resume(Effect.fail(new HttpServerError.RouteNotFound({ request }))))
      }).pipe(Effect.uninterruptible)
    )
  )
