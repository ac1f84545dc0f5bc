import { Chunk, Clock, Context, Deferred, Duration, Effect, Iterable, Layer, Option, Schedule, Stream } from "effect"
import type { ReceiptMode } from "../domain/Receipt.js"
import { backoffUpTo, probing } from "./Backoff.js"
import { Cluster, type VersionExpired, type WatchEvent } from "./Cluster.js"
import { survivingDefects } from "./Defect.js"
import * as FailureLog from "./FailureLog.js"
import * as Intake from "./Intake.js"
import { awaitAnswer } from "./Probe.js"
import type { RunService } from "./RunService.js"
import { sweep, type SweepReport } from "./Sweep.js"

/** How the watcher is doing. */
export interface WatcherStatus {
  /** Whether it has reached the cluster and begun to watch. Once true, this stays true. */
  readonly hasStarted: boolean
  /** The TaskActions that it knows. */
  readonly tracked: number
  /** Those whose latest state is not yet acknowledged, and how long the oldest has waited. */
  readonly unreported: number
  readonly oldestUnreportedMs: number
  /** The time since the watch last showed that it is alive. Before the first list, the time since the start. */
  readonly stalenessMs: number
  /** The last complete pass over the namespace. Absent until the first has ended. */
  readonly lastSweep: SweepReport | undefined
}

/** Copies every TaskAction of the `Cluster` to the `RunService`, for as long as its layer lives. */
export class Watcher extends Context.Tag("flyte-recorder/Watcher")<
  Watcher,
  { readonly status: Effect.Effect<WatcherStatus> }
>() {}

/** The watcher's settings. */
export interface WatcherOptions {
  /** The fibers that report. An action always goes through the same one. Default 8. */
  readonly shards?: number | undefined
  /** The pause between passes that check every TaskAction against its row. Default 5 minutes. */
  readonly sweepInterval?: Duration.DurationInput | undefined
  /** The label to set once a final state is committed. Default `none`, which never writes to the cluster. */
  readonly receipt?: ReceiptMode | undefined
}

/** The defaults of `WatcherOptions`. */
export const watcherDefaults = { shards: 8, sweepInterval: Duration.minutes(5), receipt: "none" } as const

/** A connection that lasted this long was healthy: the next one starts at once, and with a fresh backoff. */
const healthyMillis = 5_000

/** Repeats an effect for ever. Each end that comes sooner than a healthy connection's lengthens the pause. */
const reconnecting = <E, R>(connection: Effect.Effect<unknown, E, R>): Effect.Effect<never, E, R> =>
  Effect.flatMap(Schedule.driver(probing), (backoff) =>
    Effect.timed(connection).pipe(
      Effect.flatMap(([lasted]) =>
        Duration.toMillis(lasted) >= healthyMillis ? backoff.reset : Effect.ignore(backoff.next(undefined))
      ),
      Effect.forever
    )
  )

const make = (options: WatcherOptions) =>
  Effect.gen(function* () {
    const cluster = yield* Cluster
    const intake = yield* Intake.make({
      shards: options.shards ?? watcherDefaults.shards,
      receipt: options.receipt ?? watcherDefaults.receipt
    })
    const watchLog = FailureLog.make("watch", "The watch failed, and will be resumed")
    const sweepLog = FailureLog.make("sweep", "A pass over the TaskActions failed, and will be repeated")
    let lastSweep: SweepReport | undefined
    const startedAt = yield* Clock.currentTimeMillis
    let aliveAt: number | undefined
    const markAlive = Effect.map(Clock.currentTimeMillis, (now) => void (aliveAt = now))

    const handle = (events: ReadonlyArray<WatchEvent>) =>
      Effect.gen(function* () {
        const changes = events.filter(({ type }) => type !== "bookmark")
        const actions = yield* intake.read(changes.map(({ object }) => object))
        actions.forEach((action, index) => {
          if (action !== undefined) (changes[index]?.type === "deleted" ? intake.deleted : intake.changed)(action)
        })
      })

    /** Follows the changes after a version, resuming after each disconnection, until that is no longer possible. */
    const follow = (version: string): Effect.Effect<never, VersionExpired> =>
      reconnecting(
        Stream.suspend(() => cluster.watch(version)).pipe(
          Stream.runForEachChunk((chunk) =>
            Effect.gen(function* () {
              const events = Chunk.toReadonlyArray(chunk)
              // Moved first, so that an event which throws cannot stop the watch for good. The sweep makes up for it.
              version = events.at(-1)?.resourceVersion || version
              yield* handle(events)
              yield* Effect.all([markAlive, watchLog.recovered, intake.awaitRoom])
            })
          ),
          Effect.zipRight(Effect.zipRight(markAlive, watchLog.recovered)),
          survivingDefects,
          Effect.catchTag("ClusterUnavailable", "Defect", (error) => watchLog.failed(error))
        )
      )

    /** One complete pass, however many tries it takes. A try that got no page was cheap, and is repeated sooner. */
    const completeSweep = (listed: Deferred.Deferred<string>) => {
      let gotPage = false
      return Effect.suspend(() => {
        gotPage = false
        return sweep(intake, ({ resourceVersion }) => {
          gotPage = true
          return Effect.asVoid(Deferred.succeed(listed, resourceVersion))
        })
      }).pipe(
        survivingDefects,
        Effect.tapError((error) => sweepLog.failed(error)),
        Effect.retry({ schedule: probing, while: () => !gotPage }),
        Effect.tapError((error) => (error._tag === "ClusterUnavailable" ? Effect.void : survivingDefects(awaitAnswer))),
        Effect.retry(backoffUpTo("30 seconds")),
        Effect.tap((report) => {
          const mended = report.missing + report.behind + report.unexplained + report.vanished
          const log = lastSweep === undefined || mended > 0 ? Effect.logInfo : Effect.logDebug
          lastSweep = report
          const { finishedAt: _, ...found } = report
          return Effect.zipRight(sweepLog.recovered, Effect.annotateLogs(log("Checked every TaskAction"), found))
        })
      )
    }

    // The watch starts at the list's version as soon as the first page names it, so a long list delays no change.
    const listAndWatch = Effect.gen(function* () {
      const listed = yield* Deferred.make<string>()
      const sweeps = Effect.repeat(
        completeSweep(listed),
        Schedule.spaced(options.sweepInterval ?? watcherDefaults.sweepInterval)
      )
      yield* Effect.raceFirst(sweeps, Deferred.await(listed).pipe(Effect.tap(markAlive), Effect.flatMap(follow)))
    }).pipe(Effect.catchTag("VersionExpired", () => Effect.logInfo("The watch's version has expired; listing again")))
    yield* Effect.forkScoped(Effect.interruptible(reconnecting(listAndWatch)))

    return Watcher.of({
      status: Effect.map(Clock.currentTimeMillis, (now) => {
        const { size, unreported } = intake.ledger
        const oldest = Option.getOrUndefined(Iterable.head(unreported))
        return {
          hasStarted: aliveAt !== undefined,
          tracked: size,
          unreported: unreported.size,
          oldestUnreportedMs: now - (oldest?.unreportedSince ?? now),
          stalenessMs: now - (aliveAt ?? startedAt),
          lastSweep
        }
      })
    })
  })

/** Starts the watcher. It needs neither the cluster nor the run service to be up, and drains when its scope closes. */
export const layer = (options: WatcherOptions = {}): Layer.Layer<Watcher, never, Cluster | RunService> =>
  Layer.scoped(Watcher, make(options))
