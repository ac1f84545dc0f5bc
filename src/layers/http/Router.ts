import { Cause, Effect, Runtime } from "effect"
import { RequestRefused, StatusCode } from "../../domain/Errors.js"
import type { Access } from "./Access.js"
import { endCall, respond } from "./Refusal.js"
import type { Call, NodeRequest, NodeResponse, Route } from "./Route.js"

/** Gives a request to its route, or refuses it. Returns false, and leaves it alone, if no route matches. */
export type Router = (request: NodeRequest, response: NodeResponse, keepOpen?: Call["keepOpen"]) => boolean

const handlerFailed = new RequestRefused({ code: StatusCode.Internal, message: "the request could not be handled" })

/** A request's URL without its query. */
export const pathOf = ({ url = "" }: NodeRequest): string => {
  const query = url.indexOf("?")
  return query === -1 ? url : url.slice(0, query)
}

/** Checks access from the headers alone, before a handler can read the body. It starts no fiber. */
export const make = (routes: ReadonlyArray<Route>, access: Access): Effect.Effect<Router> =>
  Effect.map(Effect.runtime(), (runtime) => (request, response, keepOpen = () => {}) => {
    const path = pathOf(request)
    const route = routes.find((route) => route.matches(path))
    if (route === undefined) return false
    try {
      const denials = access(request)
      const refusal = denials[route.permission]
      if (refusal === undefined) route.handle(request, response, { path, denials, keepOpen })
      else endCall(request, response, refusal)
    } catch (defect) {
      Runtime.runFork(runtime, Effect.logError("A request handler threw", Cause.die(defect)))
      endCall(request, response, handlerFailed)
    }
    return true
  })

/** Plain text, which Connect and gRPC clients read as `unimplemented`. Their `not_found` would mean "no such action". */
export const notFound = (response: NodeResponse): void => respond(response, 404, "text/plain", "not found\n")
