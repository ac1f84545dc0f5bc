import { Context, Data, type Effect, type Stream } from "effect"
import type { ObjectRef } from "../domain/Report.js"

/** The API server did not answer, or refused. The message says which and what was asked. */
export class ClusterUnavailable extends Data.TaggedError("ClusterUnavailable")<{ readonly message: string }> {}

/** The API server no longer has the changes since that resource version (410 Gone). Only a new list can catch up. */
export class VersionExpired extends Data.TaggedError("VersionExpired") {}

/** One page of a list. Every page of one list has the same resource version. */
export interface ListPage {
  readonly objects: ReadonlyArray<unknown>
  readonly resourceVersion: string
  /** About how many objects follow this page, if the server says. */
  readonly remaining?: number | undefined
}

/** One event of a watch. A deletion carries the object's last state; a bookmark only moves the version. */
export interface WatchEvent {
  readonly type: "changed" | "deleted" | "bookmark"
  readonly object: unknown
  readonly resourceVersion: string
}

/** The TaskActions of one namespace, as the API server's JSON. Each call has a deadline, and none backs off. */
export class Cluster extends Context.Tag("flyte-recorder/Cluster")<
  Cluster,
  {
    /** Tells this cluster and namespace from all others; `undefined` if the API server will not say. */
    readonly identity: Effect.Effect<string | undefined, ClusterUnavailable>
    /** A consistent list, in at least one page. It is complete only if the stream ends without an error. */
    readonly list: Stream.Stream<ListPage, ClusterUnavailable>
    /** The changes after a version, over one connection. Ends when the server closes it; fails if it goes silent. */
    readonly watch: (resourceVersion: string) => Stream.Stream<WatchEvent, ClusterUnavailable | VersionExpired>
    /** The object with this name, read from the store; `undefined` only if the API server says that there is none. */
    readonly get: (name: string) => Effect.Effect<unknown, ClusterUnavailable>
    /** Adds labels to the object with this UID. Succeeds without a change if that object is gone or was replaced. */
    readonly label: (
      object: ObjectRef,
      labels: Readonly<Record<string, string>>
    ) => Effect.Effect<void, ClusterUnavailable>
  }
>() {}
