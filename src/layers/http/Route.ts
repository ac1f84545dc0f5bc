import type { IncomingMessage, ServerResponse } from "node:http"
import type { Http2ServerRequest, Http2ServerResponse } from "node:http2"
import { type HttpApp, HttpMiddleware } from "@effect/platform"
import { NodeHttpServer } from "@effect/platform-node"
import { Effect, type Scope } from "effect"
import type { RequestRefused } from "../../domain/Errors.js"

/** A request over HTTP/1.1 or HTTP/2. */
export type NodeRequest = IncomingMessage | Http2ServerRequest

/** A response over HTTP/1.1 or HTTP/2. */
export type NodeResponse = ServerResponse | Http2ServerResponse

/** Calls back once when a call is over, however it ends. */
export const whenOver = (request: NodeRequest, response: NodeResponse, callback: () => void): void => {
  // A response that is queued behind another on a pipelined connection hears nothing when the socket closes.
  const queuedOn = "stream" in request || response.socket !== null ? undefined : request.socket
  const onClose = () => {
    response.off("close", onClose)
    queuedOn?.off("close", onClose)
    callback()
  }
  response.on("close", onClose)
  queuedOn?.setMaxListeners(0).on("close", onClose)
}

/**
 * Who may use a route. `open` is anyone, and is for probes. `page` needs no token but is closed to other sites, and is
 * for static files. `either` admits readers and writers, and leaves the rest to the handler.
 */
export type Permission = "open" | "page" | "read" | "write" | "either"

/** For each permission that a caller lacks, the refusal to give. */
export type Denials = Readonly<Partial<Record<Permission, RequestRefused>>>

/** How a call that is a stream differs from a unary one. */
export interface StreamOptions {
  /** The request's body is a stream too, so it has no deadline. */
  readonly duplex?: boolean
  /** Ends the stream at shutdown. By default the error is sent in the protocol that the content type names. */
  readonly end?: (reason: RequestRefused) => void
}

/** What a handler knows of an admitted request. */
export interface Call {
  /** The URL without its query. */
  readonly path: string
  readonly denials: Denials
  /** Marks the call as a stream: it may last for ever, and shutdown ends it instead of waiting for it. */
  readonly keepOpen: (options?: StreamOptions) => void
}

/** Some paths, who may use them, and their handler. The first route that matches gets the request. */
export interface Route {
  readonly matches: (path: string) => boolean
  readonly permission: Permission
  readonly handle: (request: NodeRequest, response: NodeResponse, call: Call) => void
}

/** A route that an @effect/platform app answers. */
export const fromApp = <E>(route: Omit<Route, "handle">, app: HttpApp.Default<E, Scope.Scope>): Effect.Effect<Route> =>
  NodeHttpServer.makeHandler(Effect.interruptible(app)).pipe(
    HttpMiddleware.withTracerDisabledWhenEffect(() => true),
    // The handler is typed for HTTP/1.1, and uses only what Node's HTTP/2 compatibility API has too.
    Effect.map((handler) => ({ ...route, handle: handler as (request: NodeRequest, response: NodeResponse) => void }))
  )
