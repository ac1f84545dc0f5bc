import { limitExceeded } from "../../domain/Errors.js"
import { endCall } from "./Refusal.js"
import { type Route, whenOver } from "./Route.js"

/** The requests that may be under way at once. Each holds some tens of kilobytes. Watch streams have their own limit. */
const maxCalls = 5_000

/** Makes these routes share a limit, past which a request is refused before its body is read. */
export const limitCalls = (routes: ReadonlyArray<Route>, limit = maxCalls): ReadonlyArray<Route> => {
  const refusal = limitExceeded(`${limit} calls are under way already; try again later`)
  const calls = new Set<unknown>()
  return routes.map((route) => ({
    ...route,
    handle: (request, response, call) => {
      if (calls.size >= limit) return endCall(request, response, refusal)
      calls.add(response)
      const release = () => void calls.delete(response)
      whenOver(request, response, release)
      route.handle(request, response, {
        ...call,
        keepOpen: (stream) => {
          if (stream?.duplex !== true) release()
          call.keepOpen(stream)
        }
      })
    }
  }))
}
