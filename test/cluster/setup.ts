import { Effect, Exit, Scope } from "effect"
import type { TestProject } from "vitest/node"
import * as Servers from "../support/servers/Servers.js"
import type {} from "../support/servers/Shared.js"

/** Gives all cluster tests one Postgres and one API server, and returns what stops them. */
export default async function setup(project: TestProject) {
  const scope = Effect.runSync(Scope.make())
  const close = Scope.close(scope, Exit.void)
  const servers = Servers.reuseOrStart.pipe(
    Scope.extend(scope),
    Effect.onError(() => close)
  )
  project.provide("servers", await Effect.runPromise(servers))
  return () => Effect.runPromise(close)
}
