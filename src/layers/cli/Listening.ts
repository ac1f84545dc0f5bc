import { Effect, Option, type Scope } from "effect"
import { probe } from "../../services/Probe.js"
import type { RunService } from "../../services/RunService.js"
import { Watcher } from "../../services/Watcher.js"
import type { ServerSetupFailed, TokenFileInvalid } from "../http/Errors.js"
import { healthRoutes } from "../http/Health.js"
import type { Route } from "../http/Route.js"
import * as Server from "../http/Server.js"
import { operatorRoutes } from "../telemetry/Routes.js"
import { UsageError } from "./Exit.js"
import { Text, WholeNumber } from "./Flags.js"
import { type FlagValues, setting, switchSetting } from "./Setting.js"

/** Where a long-running command listens, and for whom. */
export const listenFlags = {
  host: setting("host", Text, "The address to listen on. Any but loopback needs a token file. Default: 127.0.0.1"),
  port: setting("port", WholeNumber(0, 65535), "The port to listen on; 0 picks a free one. Default: 8090"),
  readTokenFile: setting(
    "read-token-file",
    Text,
    "A file of bearer tokens that may read. It may change while running."
  ),
  writeTokenFile: setting(
    "write-token-file",
    Text,
    "A file of bearer tokens that may write. It may change while running."
  ),
  insecureNoAuth: switchSetting(
    "insecure-no-auth",
    "Let anyone read and write, on a network that is guarded otherwise."
  ),
  tlsCertFile: setting("tls-cert-file", Text, "Serve TLS with this PEM certificate chain."),
  tlsKeyFile: setting("tls-key-file", Text, "The PEM key of --tls-cert-file.")
}

/** Ready: the database answers and the watcher, if there is one, has begun. A later loss of the cluster stops no read. */
const isReady = Effect.gen(function* () {
  const watcher = yield* Effect.serviceOption(Watcher)
  if (Option.isSome(watcher) && !(yield* watcher.value.status).hasStarted) return false
  return yield* Effect.isSuccess(probe)
})

/** Serves these routes and the operator's until the scope closes. */
export const listen = (
  flags: FlagValues<typeof listenFlags>,
  routes: ReadonlyArray<Route>
): Effect.Effect<Server.Server, UsageError | ServerSetupFailed | TokenFileInvalid, RunService | Scope.Scope> =>
  Effect.gen(function* () {
    if (Option.isSome(flags.tlsCertFile) !== Option.isSome(flags.tlsKeyFile)) {
      return yield* new UsageError({ message: "give both --tls-cert-file and --tls-key-file, or neither" })
    }
    const health = yield* healthRoutes(Effect.provide(isReady, yield* Effect.context<RunService>()))
    const server = yield* Server.make({
      host: Option.getOrUndefined(flags.host),
      port: Option.getOrUndefined(flags.port),
      tls: Option.getOrUndefined(Option.all({ certFile: flags.tlsCertFile, keyFile: flags.tlsKeyFile })),
      access: {
        readTokenFile: Option.getOrUndefined(flags.readTokenFile),
        writeTokenFile: Option.getOrUndefined(flags.writeTokenFile),
        insecureNoAuth: flags.insecureNoAuth
      },
      routes: [...routes, ...health, ...(yield* operatorRoutes)]
    })
    yield* Effect.annotateLogs(Effect.logInfo("Listening"), { url: server.url })
    yield* Effect.addFinalizer(() => Effect.logInfo("Stopping"))
    return server
  })
