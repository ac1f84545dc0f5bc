import { Clock, Data, Duration, Effect, Option, type Scope, Stream, SynchronizedRef } from "effect"
import * as Http from "node:http"
import * as Https from "node:https"
import { ClusterUnavailable } from "../../services/Cluster.js"
import * as Kubeconfig from "./Kubeconfig.js"

/** How long credentials are used before their files are read again. Kubernetes' Go client does the same. */
const credentialsMillis = 60_000

/** A whole body has a deadline for each piece of this size. One for each TLS record would double the cost of a list. */
const bulkCharacters = 256 * 1024

/** One call to the API server. */
export interface Request {
  /** What is asked, to follow "cannot" in an error. */
  readonly purpose: string
  readonly path: string
  readonly query?: Readonly<Record<string, string>>
  /** Makes the call a JSON merge patch. */
  readonly patch?: unknown
}

/** An answer whose body is read only as it is pulled. */
export interface Response {
  readonly status: number
  readonly body: Stream.Stream<string, ClusterUnavailable>
  /** The whole body, in place of `body`. */
  readonly text: Effect.Effect<string, ClusterUnavailable>
}

/** Makes a call. Closing the scope before the end of the body closes the connection. */
export type ApiClient = (request: Request) => Effect.Effect<Response, ClusterUnavailable, Scope.Scope>

/** The error for a call that failed. */
export const failure = ({ purpose }: Request, cause: string): ClusterUnavailable =>
  new ClusterUnavailable({ message: `cannot ${purpose}: ${cause}` })

/** The server had closed a kept connection just as it was used. That says nothing of its health. */
class StaleConnection extends Data.TaggedError("StaleConnection")<{ readonly message: string }> {}

const closeIdle = (agent: Http.Agent) => {
  for (const socket of Object.values(agent.freeSockets).flat()) socket?.destroy()
}

/** The library takes no agent options, and its agents open a connection for each call. */
const setKeepAlive = (agent: Http.Agent, keepAlive: boolean) => Object.assign(agent, { keepAlive })

/** A refused connection to a name with several addresses has a code but no message. */
const describe = (error: unknown) =>
  error instanceof Error ? error.message || ("code" in error ? String(error.code) : error.name) : String(error)

const start = ({ agent, auth, headers, server }: Kubeconfig.Credentials, { patch, path, query }: Request) => {
  const search = query === undefined ? "" : `?${new URLSearchParams(query).toString()}`
  const outgoing = (server.protocol === "https:" ? Https : Http).request(server, {
    agent,
    auth,
    method: patch === undefined ? "GET" : "PATCH",
    path: `${server.pathname.replace(/\/$/, "")}${path}${search}`,
    headers: Object.assign(
      { accept: "application/json", "user-agent": "flyte-recorder" },
      patch === undefined ? {} : { "content-type": "application/merge-patch+json" },
      headers
    )
  })
  const answer = new Promise<Http.IncomingMessage>((resolve, reject) =>
    outgoing.on("response", resolve).on("error", reject)
  )
  // The call may be interrupted before anything waits for it.
  answer.catch(() => undefined)
  return { outgoing: outgoing.end(JSON.stringify(patch)), answer }
}

const send = (credentials: Kubeconfig.Credentials, request: Request, silence: Duration.Duration) =>
  Effect.gen(function* () {
    const { agent, server } = credentials
    const failed = (error: unknown) => failure(request, `${server.origin}: ${describe(error)}`)
    // What froze one connection has likely frozen the idle ones, and each would cost another deadline.
    const silent = Effect.suspend(() => {
      closeIdle(agent)
      return failure(request, `${server.origin} sent nothing for ${Duration.format(silence)}`)
    })
    const unlessSilent = <A, E>(wait: Effect.Effect<A, E>) =>
      Effect.flatMap(
        Effect.timeoutOption(wait, silence),
        Option.match({ onNone: () => silent, onSome: Effect.succeed })
      )

    // After a whole body the connection is back with the agent, and `destroy` leaves it alone.
    const { answer, outgoing } = yield* Effect.acquireRelease(
      Effect.try({ try: () => start(credentials, request), catch: failed }),
      (call) => Effect.sync(() => call.outgoing.destroy())
    )
    const incoming = yield* unlessSilent(
      Effect.tryPromise({
        try: () => answer,
        catch: (error) => {
          if (!outgoing.reusedSocket) return failed(error)
          closeIdle(agent)
          return new StaleConnection({ message: failed(error).message })
        }
      })
    )
    const chunks: AsyncIterator<string, undefined> = incoming.setEncoding("utf8")[Symbol.asyncIterator]()
    const readAtLeast = async (characters: number) => {
      let text = ""
      while (text.length < characters) {
        const next = await chunks.next()
        if (next.done === true) break
        text += next.value
      }
      return text
    }
    // The deadline runs only during a pull, so a slow reader is not taken for a silent server.
    const pieces = (characters: number) =>
      unlessSilent(Effect.tryPromise({ try: () => readAtLeast(characters), catch: failed })).pipe(
        Stream.repeatEffect,
        Stream.takeWhile((text) => text !== "")
      )
    return { status: incoming.statusCode ?? 0, body: pieces(1), text: Stream.mkString(pieces(bulkCharacters)) }
  }).pipe(Effect.interruptible)

/** A client with kept connections and fresh credentials. A call fails once the server has been silent for `silence`. */
export const make = (
  kubeconfig: string | undefined,
  silence: Duration.Duration
): Effect.Effect<ApiClient, Kubeconfig.KubeconfigInvalid, Scope.Scope> =>
  Effect.gen(function* () {
    const read = yield* Kubeconfig.reader(kubeconfig)
    const newSession = (refused: boolean) =>
      read(refused).pipe(
        Effect.interruptible,
        Effect.timeoutFail({
          duration: credentialsMillis,
          onTimeout: () =>
            new Kubeconfig.KubeconfigInvalid({ message: "the kubeconfig's credential plugin did not answer" })
        }),
        Effect.tap(({ agent }) => void setKeepAlive(agent, true)),
        Effect.zipWith(Clock.currentTimeMillis, (credentials, readAt) => ({ ...credentials, readAt }))
      )
    const current = yield* SynchronizedRef.make(yield* newSession(false))
    yield* Effect.addFinalizer(() => Effect.map(current, ({ agent }) => agent.destroy()))

    type Session = Effect.Effect.Success<typeof current>
    /** Callers that hold the same old session share one renewal. Calls in flight on it run to their end. */
    const renew = (old: Session, refused: boolean) =>
      SynchronizedRef.updateAndGetEffect(current, (session) =>
        session === old
          ? Effect.tap(newSession(refused), () => closeIdle(setKeepAlive(old.agent, false)))
          : Effect.succeed(session)
      )
    const session = Effect.gen(function* () {
      const held = yield* current
      const now = yield* Clock.currentTimeMillis
      if (now - held.readAt < credentialsMillis) return held
      // The old credentials may well still work. If they do not, the 401 reports why there are no new ones.
      return yield* Effect.orElse(renew(held, false), () =>
        SynchronizedRef.updateAndGet(current, (kept) => ({ ...kept, readAt: now }))
      )
    })

    return (request) =>
      Effect.gen(function* () {
        const used = yield* session
        const response = yield* send(used, request, silence)
        if (response.status !== 401) return response
        const renewed = yield* Effect.mapError(renew(used, true), ({ message }) => failure(request, message))
        return yield* send(renewed, request, silence)
      }).pipe(
        Effect.retry({ times: 1, while: (error) => error._tag === "StaleConnection" }),
        Effect.catchTag("StaleConnection", ({ message }) => new ClusterUnavailable({ message }))
      )
  })
