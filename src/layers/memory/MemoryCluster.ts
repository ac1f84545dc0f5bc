import { Array as Arr, Chunk, Clock, Context, Effect, Layer, Option, Stream } from "effect"
import { Cluster, ClusterUnavailable, VersionExpired, type WatchEvent } from "../../services/Cluster.js"
import { kubernetesTime } from "./TaskActionBuilder.js"

/** An object to apply. Only its name is needed, so that tests can store malformed TaskActions too. */
export interface Manifest {
  readonly metadata: {
    readonly name: string
    readonly creationTimestamp?: string | undefined
    readonly deletionTimestamp?: string | undefined
    readonly labels?: Readonly<Record<string, string>> | undefined
  }
  readonly spec?: unknown
  readonly status?: unknown
}

/** An object as the cluster holds it. */
export interface StoredObject extends Manifest {
  readonly metadata: Manifest["metadata"] & {
    readonly uid: string
    readonly resourceVersion: string
    readonly creationTimestamp: string
    readonly labels: Readonly<Record<string, string>>
  }
}

/** With `silently`, no watch hears of the change. Lists and direct reads still show it. */
export interface ChangeOptions {
  readonly silently?: boolean | undefined
}

/** The controls of a cluster in memory. They work while the cluster is unavailable to its clients. */
export class MemoryCluster extends Context.Tag("flyte-recorder/MemoryCluster")<
  MemoryCluster,
  {
    /** Creates the object, or replaces it but for its UID, its creation time and the labels that it has. */
    readonly apply: (object: Manifest, options?: ChangeOptions) => Effect.Effect<StoredObject>
    /** Deletes the object with this `metadata.name`, if there is one. */
    readonly remove: (name: string, options?: ChangeOptions) => Effect.Effect<void>
    /** Every object, by name. */
    readonly objects: Effect.Effect<ReadonlyArray<StoredObject>>
    /** Forgets all changes so far. A watch or an unfinished list from an older version then fails. */
    readonly compact: Effect.Effect<void>
    /** Ends the open watches without an error. */
    readonly disconnect: Effect.Effect<void>
    /** While false, every call and every open watch fails. */
    readonly setAvailable: (available: boolean) => Effect.Effect<void>
  }
>() {}

/** The settings of a cluster in memory. */
export interface Options {
  /** Objects in each page of a list. The default is 500. */
  readonly pageSize?: number | undefined
  /** How many changes a watch can at least fall behind before its version expires. The default is 10,000. */
  readonly historySize?: number | undefined
  /** What `Cluster.identity` gives. Two clusters that report to one run service need different ones. */
  readonly identity?: string | undefined
}

/** The latest changes, and the watches that wait for the next. */
class History {
  version = 1
  /** Every change after this version is in `events`. */
  oldest = 1
  private events: Array<WatchEvent> = []
  private readonly waiting = new Set<() => void>()
  private readonly size: number

  constructor(size: number) {
    this.size = size
  }
  publish(type: WatchEvent["type"], object: StoredObject) {
    this.events.push({ type, object, resourceVersion: object.metadata.resourceVersion })
    if (this.events.length >= 2 * this.size) {
      this.oldest = Number(this.events.splice(0, this.size).at(-1)?.resourceVersion)
    }
    this.wake()
  }
  compact() {
    this.events = []
    this.oldest = this.version
  }
  after(version: number) {
    return this.events.slice(this.events.findLastIndex((event) => Number(event.resourceVersion) <= version) + 1)
  }
  wake() {
    for (const resume of [...this.waiting]) resume()
  }
  /** Waits until `poll` has a result. It is asked at once and after each `wake`. */
  until<A, E>(poll: () => Effect.Effect<A, E> | undefined) {
    return Effect.async<A, E>((resume) => {
      const look = () => {
        const result = poll()
        if (result === undefined) return
        this.waiting.delete(look)
        resume(result)
      }
      this.waiting.add(look)
      look()
      return Effect.sync(() => this.waiting.delete(look))
    })
  }
}

/** An empty cluster and its controls. */
export const make = ({ historySize = 10_000, identity = "memory", pageSize = 500 }: Options = {}): Context.Context<
  Cluster | MemoryCluster
> => {
  const stored = new Map<string, StoredObject>()
  const history = new History(historySize)
  let isAvailable = true
  let disconnects = 0

  const unavailable = Effect.fail(new ClusterUnavailable({ message: "the cluster in memory is set to unavailable" }))
  const whenAvailable = <A>(answer: () => A) => Effect.suspend(() => (isAvailable ? Effect.sync(answer) : unavailable))
  const sorted = () => [...stored.values()].sort((a, b) => (a.metadata.name < b.metadata.name ? -1 : 1))

  const change = (type: "changed" | "deleted", object: StoredObject, options?: ChangeOptions) => {
    const next = { ...object, metadata: { ...object.metadata, resourceVersion: String(++history.version) } }
    if (type === "deleted") stored.delete(next.metadata.name)
    else stored.set(next.metadata.name, next)
    if (options?.silently !== true) history.publish(type, next)
    return next
  }

  const apply = (object: Manifest, options?: ChangeOptions) =>
    Effect.map(Clock.currentTimeMillis, (now) => {
      const before = stored.get(object.metadata.name)?.metadata
      const metadata = {
        ...object.metadata,
        uid: before?.uid ?? `${identity}-${history.version}`,
        resourceVersion: "",
        creationTimestamp: before?.creationTimestamp ?? object.metadata.creationTimestamp ?? kubernetesTime(now),
        labels: { ...before?.labels, ...object.metadata.labels }
      }
      return change("changed", { ...object, metadata }, options)
    })

  const list = Stream.unwrap(
    whenAvailable(() => {
      const { version } = history
      const pages: Array<Array<StoredObject>> = stored.size === 0 ? [[]] : Arr.chunksOf(sorted(), pageSize)
      return Stream.mapEffect(Stream.fromIterable(pages), (objects) =>
        version < history.oldest
          ? Effect.fail(new ClusterUnavailable({ message: "the list expired before its last page" }))
          : whenAvailable(() => ({ objects, resourceVersion: String(version) }))
      )
    })
  )

  const watch = (resourceVersion: string) =>
    Stream.suspend(() => {
      const connection = disconnects
      type Step = Option.Option<readonly [Chunk.Chunk<WatchEvent>, number]>
      return Stream.unfoldChunkEffect(Number(resourceVersion), (version) =>
        history.until<Step, ClusterUnavailable | VersionExpired>(() => {
          if (!isAvailable) return unavailable
          if (connection !== disconnects) return Effect.succeedNone
          if (version < history.oldest || version > history.version) return Effect.fail(new VersionExpired())
          const events = history.after(version)
          return events.length === 0 ? undefined : Effect.succeedSome([Chunk.unsafeFromArray(events), history.version])
        })
      )
    })

  const label: Cluster["Type"]["label"] = ({ name, uid }, labels) =>
    whenAvailable(() => {
      const object = stored.get(name)
      if (object?.metadata.uid !== uid) return
      const { metadata } = object
      if (Object.entries(labels).every(([key, value]) => metadata.labels[key] === value)) return
      change("changed", { ...object, metadata: { ...metadata, labels: { ...metadata.labels, ...labels } } })
    })

  return Context.make(Cluster, {
    identity: whenAvailable(() => identity),
    list,
    watch,
    get: (name) => whenAvailable(() => stored.get(name)),
    label
  }).pipe(
    Context.add(MemoryCluster, {
      apply,
      remove: (name, options) =>
        Effect.sync(() => {
          const object = stored.get(name)
          if (object !== undefined) change("deleted", object, options)
        }),
      objects: Effect.sync(sorted),
      compact: Effect.sync(() => history.compact()),
      disconnect: Effect.sync(() => {
        disconnects++
        history.wake()
      }),
      setAvailable: (available) =>
        Effect.sync(() => {
          isAvailable = available
          history.wake()
        })
    })
  )
}

/** An empty cluster in memory, with these settings. */
export const layerWith = (options: Options): Layer.Layer<Cluster | MemoryCluster> =>
  Layer.syncContext(() => make(options))

/** An empty cluster in memory. */
export const layer: Layer.Layer<Cluster | MemoryCluster> = layerWith({})
