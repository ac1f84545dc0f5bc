import { Duration, Effect, RcMap, Schedule, type Scope } from "effect"
import pg from "pg"
import { backoffUpTo } from "../../services/Backoff.js"
import * as Hints from "../../services/Hints.js"
import type { Database } from "./Database.js"
import { isDirect } from "./KeptPlans.js"

const HEARTBEAT_INTERVAL = Duration.seconds(5)
const ANSWER_DEADLINE = Duration.seconds(3)

/** From 100 ms up to about 5 s, and from the start again once a connection has lasted. */
const reconnects = Schedule.resetAfter(backoffUpTo("5 seconds", "100 millis"), "1 minute")

/** Where to listen, and whom not to listen to. */
export interface Source {
  readonly newClient: () => pg.Client
  /** Whether a backend serves one of this process's writers, which know their commits already. */
  readonly isOwn: (processId: number) => boolean
}

const answered = <A>(request: () => Promise<A>) => Effect.timeout(Effect.tryPromise(request), ANSWER_DEADLINE)

/**
 * LISTEN through a pooler in transaction mode would stay on a session that others share, and send them our
 * notifications; nothing tells that mode from session mode.
 */
const isPooled = (client: pg.Client) => Effect.negate(answered(() => isDirect(client)))

/** Listens on one connection, and fails when that is lost or stops answering. Behind a pooler it ends at once. */
const listenOnce = ({ isOwn, newClient }: Source, channel: string, publish: (payload: string | undefined) => void) =>
  Effect.gen(function* () {
    const client = yield* Effect.acquireRelease(Effect.sync(newClient), (client) =>
      Effect.sync(() => {
        void client.end()
        // A frozen peer would never finish the goodbye.
        client.connection.stream.destroy()
      })
    )
    const lost = yield* Effect.makeLatch()
    client.on("error", () => lost.unsafeOpen())
    client.on("notification", ({ payload, processId }) => isOwn(processId) || publish(payload ?? ""))

    yield* answered(() => client.connect())
    if (yield* isPooled(client)) {
      return yield* Effect.logInfo("The database is behind a pooler, so streams poll for other processes' writes")
    }
    yield* answered(() => client.query(`LISTEN ${pg.escapeIdentifier(channel)}`))
    publish(undefined)
    yield* Effect.raceFirst(
      Effect.zipRight(lost.await, Effect.fail("The connection was lost")),
      Effect.forever(
        Effect.delay(
          answered(() => client.query("SELECT 1")),
          HEARTBEAT_INTERVAL
        )
      )
    )
  }).pipe(Effect.scoped)

/**
 * Makes `Database.listen`. A channel has one connection, open only while someone listens.
 * sql-pg's own `listen` goes silent for good when its connection drops.
 */
export const make = (source: Source): Effect.Effect<Database["Type"]["listen"], never, Scope.Scope> =>
  Effect.gen(function* () {
    const channels = yield* RcMap.make({
      lookup: (channel: string) =>
        Effect.gen(function* () {
          const payloads = Hints.make<string | undefined>()
          yield* listenOnce(source, channel, payloads.announce).pipe(
            Effect.tapError((cause) => Effect.logDebug("Not listening for notifications; will reconnect", cause)),
            Effect.retry(reconnects),
            Effect.interruptible,
            Effect.forkScoped
          )
          return payloads
        })
    })
    return (channel, onPayload) => Effect.flatMap(RcMap.get(channels, channel), ({ listen }) => listen(onPayload))
  })
