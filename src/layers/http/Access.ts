import { hash, timingSafeEqual } from "node:crypto"
import { type Duration, Effect, type Scope } from "effect"
import { invalidArgument, RequestRefused, StatusCode } from "../../domain/Errors.js"
import { ServerSetupFailed, type TokenFileInvalid } from "./Errors.js"
import type { Denials, NodeRequest } from "./Route.js"
import * as TokenFile from "./TokenFile.js"

/** Who may call. With nothing set, only programs on this machine may. */
export interface Options {
  /** Bearer tokens that may read. If only the other file is given, nobody may. */
  readonly readTokenFile?: string | undefined
  /** Bearer tokens that may write. If only the other file is given, nobody may. */
  readonly writeTokenFile?: string | undefined
  /** Lets anyone read and write, for networks that are guarded otherwise. */
  readonly insecureNoAuth?: boolean | undefined
  /** How often the token files are read again. Defaults to a second. */
  readonly reloadInterval?: Duration.DurationInput | undefined
}

/** Decides from a request's headers what its sender may not do. */
export type Access = (request: NodeRequest) => Denials

const denied = (message: string) => new RequestRefused({ code: StatusCode.PermissionDenied, message })
const needsToken = (refusal: RequestRefused): Denials => ({ read: refusal, write: refusal, either: refusal })
const closed = (refusal: RequestRefused): Denials => ({ ...needsToken(refusal), page: refusal })
const unauthenticated = (message: string) =>
  needsToken(new RequestRefused({ code: StatusCode.Unauthenticated, message }))

const allowed: Denials = {}
const readOnly: Denials = { write: denied("this token may not write") }
const writeOnly: Denials = { read: denied("this token may not read") }
const noToken = unauthenticated("a bearer token is required")
const wrongToken = unauthenticated("the bearer token is not valid")
const badHost = closed(invalidArgument("the Host header is missing or malformed"))
const foreignOrigin = closed(denied("requests from other sites' pages are refused"))
const notLocal = closed(denied("without tokens, only requests to a loopback address and host name are served"))

const loopbackAddress = /^(localhost|(::ffff:)?127(\.\d{1,3}){3}|::1)$/i
const loopbackHostHeader = /^(localhost|127(\.\d{1,3}){3}|\[::1\])(:\d+)?$/i

const hostOf = (request: NodeRequest): string =>
  ("authority" in request ? request.authority : request.headers.host) ?? ""

/** The scheme is the origin's own, because a proxy in front may have ended TLS. */
const isSameOrigin = (origin: string, host: string): boolean => {
  const url = URL.parse(origin)
  return url !== null && url.origin === URL.parse(`${url.protocol}//${host}`)?.origin && url.host !== ""
}

/** The Host header stops DNS rebinding. The socket's address covers routes mounted in a server that listens widely. */
const localOnly: Access = (request) =>
  loopbackHostHeader.test(hostOf(request)) && loopbackAddress.test(request.socket.localAddress ?? "")
    ? allowed
    : notLocal

/** Digests are all of one length, so comparing them does not tell a token's. */
const digest = (token: string): Buffer => hash("sha256", token, "buffer")

const holds = (digests: ReadonlyArray<Buffer>, offered: Buffer): boolean =>
  digests.reduce((found, known) => timingSafeEqual(known, offered) || found, false)

const byToken = Effect.fnUntraced(function* (options: Options) {
  const follow = (path: string | undefined) =>
    path === undefined ? Effect.succeed(() => []) : TokenFile.follow(path, digest, options.reloadInterval)
  const readers = yield* follow(options.readTokenFile)
  const writers = yield* follow(options.writeTokenFile)
  return (request: NodeRequest): Denials => {
    const token = /^bearer +(\S+)$/i.exec(request.headers.authorization ?? "")?.[1]
    if (token === undefined) return noToken
    const offered = digest(token)
    const [reads, writes] = [holds(readers(), offered), holds(writers(), offered)]
    if (reads) return writes ? allowed : readOnly
    return writes ? writeOnly : wrongToken
  }
})

const policy = (
  options: Options,
  host: string | undefined
): Effect.Effect<Access, ServerSetupFailed | TokenFileInvalid, Scope.Scope> => {
  const refuse = (message: string) => Effect.fail(new ServerSetupFailed({ message }))
  if (options.readTokenFile !== undefined || options.writeTokenFile !== undefined) {
    return options.insecureNoAuth
      ? refuse("--insecure-no-auth cannot be combined with --read-token-file or --write-token-file")
      : byToken(options)
  }
  if (host === undefined ? !options.insecureNoAuth : loopbackAddress.test(host)) return Effect.succeed(localOnly)
  if (options.insecureNoAuth) return Effect.succeed(() => allowed)
  return refuse(
    `${JSON.stringify(host)} is not a loopback address: give --read-token-file, --write-token-file or both, ` +
      "or --insecure-no-auth if the network is guarded otherwise"
  )
}

/** The rules for a server that listens on `host`, which is unknown for routes mounted in someone else's. */
export const make = (
  options: Options,
  host?: string
): Effect.Effect<Access, ServerSetupFailed | TokenFileInvalid, Scope.Scope> =>
  Effect.map(policy(options, host), (decide) => (request) => {
    const { origin } = request.headers
    const requestedHost = hostOf(request)
    if (!URL.canParse(`http://${requestedHost}`)) return badHost
    return origin === undefined || isSameOrigin(origin, requestedHost) ? decide(request) : foreignOrigin
  })
