import { Effect } from "effect"
import type { Replica, World } from "./World.js"

/** Longer than the 5 s after which the recorder gives up on a silent database. */
const pastDatabaseDeadline = "6 seconds"
const briefly = "2 seconds"

/** Breaks something, and ends at the moment when all is mended. */
export interface Fault {
  readonly name: string
  /** It takes the history of the watch, or the memory of every watcher, so a deletion during it can go unseen. */
  readonly blinds?: boolean
  readonly run: (world: World, victim: Replica) => Effect.Effect<unknown, unknown>
}

const each = <E>(replicas: ReadonlyArray<Replica>, act: (replica: Replica) => Effect.Effect<unknown, E>) =>
  Effect.forEach(replicas, act, { concurrency: "unbounded" })

/** Holds a fault for as long as `meanwhile` takes. */
const holding =
  (begin: (replica: Replica) => Effect.Effect<unknown>, end: (replica: Replica) => Effect.Effect<unknown, unknown>) =>
  (replicas: ReadonlyArray<Replica>, meanwhile: Effect.Effect<unknown, unknown> = Effect.sleep(briefly)) =>
    Effect.all([each(replicas, begin), meanwhile, each(replicas, end)])

const signal = (name: NodeJS.Signals) => (replica: Replica) =>
  Effect.flatMap(replica.child, (child) => child.signal(name))

const killed = holding(
  ({ kill }) => kill,
  ({ restart }) => restart
)
const stopped = holding(signal("SIGSTOP"), signal("SIGCONT"))
const cutOff = (proxy: "toDatabase" | "toCluster") =>
  holding(
    (replica) => Effect.zipRight(replica[proxy].refuse, replica[proxy].cut),
    (replica) => replica[proxy].accept
  )
const frozen = (proxy: "toDatabase" | "toCluster") =>
  holding(
    (replica) => replica[proxy].freeze,
    (replica) => replica[proxy].thaw
  )

const postgresCrash = ({ crashPostgres, postgres }: World) =>
  Effect.all([crashPostgres, Effect.sleep(briefly), postgres.restart])

/** Every kind of fault. */
export const faults: ReadonlyArray<Fault> = [
  { name: "kill -9 of one replica", run: (_, victim) => killed([victim]) },
  { name: "kill -9 of both", blinds: true, run: ({ replicas }) => killed(replicas) },
  { name: "SIGSTOP of one replica", run: (_, victim) => stopped([victim]) },
  { name: "SIGSTOP of both", run: ({ replicas }) => stopped(replicas) },
  { name: "Postgres crash", run: postgresCrash },
  { name: "database connections cut", run: ({ replicas }) => cutOff("toDatabase")(replicas) },
  {
    name: "database connections frozen",
    run: ({ replicas }) => frozen("toDatabase")(replicas, Effect.sleep(pastDatabaseDeadline))
  },
  { name: "cluster connections cut", run: ({ replicas }) => cutOff("toCluster")(replicas) },
  { name: "cluster connections frozen", run: ({ replicas }) => frozen("toCluster")(replicas) },
  { name: "API server restart", blinds: true, run: ({ apiServer }) => apiServer.restart },
  {
    // The server's cache answers old versions until it restarts.
    name: "compaction while cut off (410)",
    blinds: true,
    run: ({ apiServer, replicas }) =>
      cutOff("toCluster")(replicas, Effect.all([Effect.sleep(briefly), apiServer.compact, apiServer.restart]))
  },
  {
    name: "Postgres crash, one replica killed",
    run: (world, victim) => killed([victim], postgresCrash(world))
  },
  {
    name: "database frozen, then both killed",
    blinds: true,
    run: ({ replicas }) =>
      Effect.zipRight(
        frozen("toDatabase")(
          replicas,
          Effect.delay(
            each(replicas, ({ kill }) => kill),
            briefly
          )
        ),
        each(replicas, ({ restart }) => restart)
      )
  }
]
