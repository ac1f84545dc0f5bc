import * as net from "node:net"
import { setTimeout as sleep } from "node:timers/promises"
import * as tls from "node:tls"
import { Effect, Schedule, type Scope } from "effect"
import * as Access from "./Access.js"
import * as BodyBudget from "./BodyBudget.js"
import { ServerSetupFailed, type TokenFileInvalid } from "./Errors.js"
import * as Protocols from "./Protocols.js"
import { endCall } from "./Refusal.js"
import type { Call, NodeRequest, NodeResponse, Route } from "./Route.js"
import * as Router from "./Router.js"
import { checkIntervalMs, defaultLimits, type ServerLimits } from "./ServerLimits.js"
import { followCertificate, type TlsOptions } from "./Tls.js"
import { shuttingDown, Traffic } from "./Traffic.js"

/** Where a server listens, and for whom. */
export interface Options {
  /** Defaults to 127.0.0.1. Any address but loopback needs `access`. */
  readonly host?: string | undefined
  /** Defaults to 8090. 0 picks a free port. */
  readonly port?: number | undefined
  /** With TLS, plain text is refused. */
  readonly tls?: TlsOptions | undefined
  readonly access?: Access.Options | undefined
  readonly limits?: Partial<ServerLimits> | undefined
}

/** A listening server. */
export interface Server {
  /** The bound address, such as `http://127.0.0.1:8090`. */
  readonly url: string
  readonly port: number
}

/** How long the last message of each stream gets to leave at shutdown. */
const flushMs = 250

const bracketed = (host: string): string => (net.isIPv6(host) ? `[${host}]` : host)

const makeAcceptor = (protocols: Protocols.Protocols, limits: ServerLimits, files: TlsOptions | undefined) => {
  const tcp = { noDelay: true, keepAlive: true, keepAliveInitialDelay: limits.pingMs }
  if (files === undefined) return Effect.succeed(net.createServer(tcp, protocols.acceptPlain))
  const server = tls
    .createServer({ ...tcp, ALPNProtocols: ["h2", "http/1.1"], handshakeTimeout: limits.headersMs })
    .on("secureConnection", protocols.acceptSecure)
    .on("tlsClientError", (_, socket) => socket.destroy())
  return Effect.as(followCertificate(server, files), server)
}

const listen = (server: net.Server, host: string, port: number) =>
  Effect.async<net.AddressInfo, unknown>((resume) => {
    const fail = (cause: unknown) => resume(Effect.fail(cause))
    try {
      // A failed accept later on is an error event too, and must not end the process.
      server.on("error", fail).listen({ host, port, backlog: 4096 }, () => {
        const address = server.address()
        if (address !== null && typeof address === "object") resume(Effect.succeed(address))
      })
    } catch (cause) {
      fail(cause)
    }
  }).pipe(
    Effect.mapError(
      (cause) => new ServerSetupFailed({ message: `cannot listen on ${bracketed(host)}:${port} (${String(cause)})` })
    )
  )

/** On real time: under a test clock that nobody advances, closing the scope would never end. */
const waitWhile = (busy: () => boolean, atMostMs: number) =>
  Effect.promise(async () => {
    const deadline = AbortSignal.timeout(atMostMs)
    while (busy() && !deadline.aborted) await sleep(5)
  })

/**
 * Serves routes on one port: HTTP/1.1 and h2c, or both over TLS. Closing the scope stops accepting, lets unary calls
 * finish, ends streams with `unavailable` and closes every connection.
 */
export const make = (
  options: Options & { readonly routes: ReadonlyArray<Route> }
): Effect.Effect<Server, ServerSetupFailed | TokenFileInvalid, Scope.Scope> =>
  Effect.gen(function* () {
    const { host = "127.0.0.1", port = 8090 } = options
    const limits = { ...defaultLimits, ...options.limits }
    const router = yield* Router.make(options.routes, yield* Access.make(options.access ?? {}, host))
    const traffic = new Traffic(limits)
    const claimBody = BodyBudget.make(limits.largeBodyBytes)

    const onRequest = (request: NodeRequest, response: NodeResponse): void => {
      const markAsStream = traffic.addCall(request, response)
      const claim = claimBody(request, response)
      const keepOpen: Call["keepOpen"] = (stream) => {
        if (stream?.duplex === true) claim.release()
        markAsStream(stream)
      }
      const refusal = server.listening ? claim.refusal : shuttingDown
      if (refusal !== undefined) endCall(request, response, refusal)
      else if (!router(request, response, keepOpen)) Router.notFound(response)
    }
    const protocols = yield* Effect.acquireRelease(
      Effect.sync(() => Protocols.make(onRequest, traffic, limits)),
      (protocols) => Effect.sync(protocols.close)
    )
    const server: net.Server = yield* makeAcceptor(protocols, limits, options.tls)

    // Sockets that are still in a TLS handshake are known only here.
    const sockets = new Set<net.Socket>()
    server.on("connection", (socket) => sockets.add(socket.once("close", () => sockets.delete(socket))))
    server.maxConnections = limits.connections

    const drain = Effect.gen(function* () {
      server.close()
      traffic.goAway()
      yield* waitWhile(() => traffic.isBusy("unary"), limits.drainMs)
      traffic.endStreams()
      yield* waitWhile(() => traffic.isBusy("any"), flushMs)
      traffic.closeAll()
      for (const socket of sockets) socket.destroy()
    })
    const bound = yield* Effect.acquireRelease(listen(server, host, port), () => drain)

    const interval = checkIntervalMs(limits)
    yield* Effect.sync(() => traffic.check(interval)).pipe(
      Effect.schedule(Schedule.spaced(interval)),
      Effect.interruptible,
      Effect.forkScoped
    )
    return { url: `${options.tls ? "https" : "http"}://${bracketed(bound.address)}:${bound.port}`, port: bound.port }
  })
