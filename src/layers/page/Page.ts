import { hash } from "node:crypto"
import { readFile } from "node:fs/promises"
import { Effect } from "effect"
import { respond } from "../http/Refusal.js"
import type { Route } from "../http/Route.js"

const files = [
  { path: "/", name: "index.html", type: "text/html; charset=utf-8" },
  { path: "/page/main.js", name: "main.js", type: "text/javascript; charset=utf-8" },
  { path: "/page/main.css", name: "main.css", type: "text/css; charset=utf-8" },
  { path: "/page/icon.svg", name: "icon.svg", type: "image/svg+xml" }
]

const securityHeaders = Object.entries({
  "content-security-policy": [
    "default-src 'none'",
    "script-src 'self'",
    "style-src 'self'",
    "img-src 'self'",
    "connect-src 'self'",
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",
    "require-trusted-types-for 'script'"
  ].join("; "),
  "cross-origin-opener-policy": "same-origin",
  "cross-origin-resource-policy": "same-origin",
  "referrer-policy": "same-origin",
  "x-content-type-options": "nosniff",
  "x-frame-options": "DENY"
})

const fileRoute = (path: string, type: string, body: Uint8Array): Route => {
  const etag = `"${hash("sha256", body, "base64url")}"`
  return {
    matches: (asked) => asked === path,
    permission: "page",
    handle: (request, response) => {
      for (const [name, value] of securityHeaders) response.setHeader(name, value)
      if (request.method !== "GET" && request.method !== "HEAD") {
        response.setHeader("allow", "GET, HEAD")
        return respond(response, 405, "text/plain", "method not allowed\n")
      }
      response.setHeader("etag", etag)
      response.setHeader("cache-control", "no-cache")
      if (request.headers["if-none-match"] === etag) respond(response, 304, type, "")
      else respond(response, 200, type, body)
    }
  }
}

const consolePath = /^\/v2\/domain\/([\w.~-]+)\/project\/([\w.~-]+)\/runs\/([\w.~-]+)$/

/** Flyte's SDK prints a link to each run in Flyte's console. Where it was given our address, the link opens our page. */
const consoleLinks: Route = {
  matches: (path) => consolePath.test(path),
  permission: "page",
  handle: (_, response, { path }) => {
    // Relative, so that it also works behind a proxy that adds a prefix.
    response.setHeader("location", path.replace(consolePath, "../../../../../../?project=$2&domain=$1&run=$3"))
    respond(response, 302, "text/plain", "")
  }
}

/** The read-only page, from the folder that the build writes beside the command. Recording goes on without it. */
export const pageRoutes = (folder = new URL("page/", import.meta.url)): Effect.Effect<ReadonlyArray<Route>> =>
  Effect.forEach(files, ({ name, path, type }) =>
    Effect.tryPromise(async () => fileRoute(path, type, await readFile(new URL(name, folder))))
  ).pipe(
    Effect.map((routes) => [...routes, consoleLinks]),
    Effect.catchAll(({ cause }) =>
      Effect.as(Effect.annotateLogs(Effect.logWarning("The page is not served"), { reason: String(cause) }), [])
    )
  )
