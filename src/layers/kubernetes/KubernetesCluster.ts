import { Duration, Effect, Layer, Option, Schema, type Scope, Stream } from "effect"
import { Cluster, VersionExpired } from "../../services/Cluster.js"
import { bodyOf, refusal, type Status, statusOf } from "./Answers.js"
import * as ApiClient from "./ApiClient.js"
import type { KubeconfigInvalid } from "./Kubeconfig.js"
import { eventsOf, watchError } from "./WatchEvents.js"

export { KubeconfigInvalid } from "./Kubeconfig.js"

/** Which TaskActions to read, and how to reach them. */
export interface Options {
  readonly namespace: string
  /** A kubeconfig file. Without it: KUBECONFIG, then ~/.kube/config, then the pod's service account. */
  readonly kubeconfig?: string | undefined
  /** The server is asked to end each watch after this many seconds, which is the sign of life. The default is 15. */
  readonly watchSeconds?: number | undefined
  /** Objects in each page of a list. The default is 500. */
  readonly pageSize?: number | undefined
}

/** A call fails when the server has been silent this much longer than a watch lasts: 20 seconds by default. */
const silenceFactor = 4 / 3

const readPage = bodyOf(
  Schema.Struct({
    items: Schema.Array(Schema.Unknown),
    metadata: Schema.Struct({
      resourceVersion: Schema.NonEmptyString,
      continue: Schema.optional(Schema.String),
      remainingItemCount: Schema.optional(Schema.Number)
    })
  })
)
const hasUid = Schema.is(Schema.Struct({ metadata: Schema.Struct({ uid: Schema.String }) }))
const readObject = bodyOf(Schema.Unknown.pipe(Schema.filter((object) => hasUid(object))))
const uidOf = (object: unknown) => (hasUid(object) ? object.metadata.uid : undefined)

/** A missing CRD and a proxy answer 404 too, but only the store names the object. */
const isAbsent = ({ code, details }: Status, name: string) =>
  code === 404 && details?.name === name && details.kind === "taskactions"

/** The TaskActions of one namespace on a Kubernetes API server. It reads the kubeconfig, but makes no call yet. */
export const make = ({
  kubeconfig,
  namespace,
  pageSize = 500,
  watchSeconds = 15
}: Options): Effect.Effect<Cluster["Type"], KubeconfigInvalid, Scope.Scope> =>
  Effect.gen(function* () {
    const open = yield* ApiClient.make(kubeconfig, Duration.seconds(watchSeconds * silenceFactor))
    const namespacePath = `namespaces/${encodeURIComponent(namespace)}`
    const path = `/apis/flyte.org/v1/${namespacePath}/taskactions`

    const page = (query: Readonly<Record<string, string>>) =>
      Effect.gen(function* () {
        const request = { purpose: `list the TaskActions of namespace ${namespace}`, path, query }
        const response = yield* open(request)
        if (response.status !== 200) return yield* refusal(request, yield* statusOf(response))
        return yield* readPage(request, response)
      }).pipe(Effect.scoped)

    /** The object that a call answers with; nothing if it fails with a status that `isNothing` accepts. */
    const object = <E = never>(request: ApiClient.Request, isNothing: (status: Status) => Effect.Effect<boolean, E>) =>
      Effect.gen(function* () {
        const response = yield* open(request)
        if (response.status === 200) return yield* readObject(request, response)
        const status = yield* statusOf(response)
        return (yield* isNothing(status)) ? undefined : yield* refusal(request, status)
      }).pipe(Effect.scoped)

    const about = (verb: string, name: string) => ({
      purpose: `${verb} TaskAction ${namespace}/${name}`,
      path: `${path}/${encodeURIComponent(name)}`
    })
    const get = (name: string) => object(about("read", name), (status) => Effect.succeed(isAbsent(status, name)))

    /** After a restore of etcd our version lies in the future, and the server's watch cache waits for it in silence. */
    const failIfAhead = (resourceVersion: string) =>
      Effect.flatMap(page({ limit: "1", fieldSelector: "metadata.name=none" }), ({ metadata }) =>
        Number(metadata.resourceVersion) < Number(resourceVersion) ? new VersionExpired() : Effect.void
      )

    const watch = (resourceVersion: string) =>
      Effect.gen(function* () {
        const query = { watch: "1", resourceVersion, allowWatchBookmarks: "true", timeoutSeconds: `${watchSeconds}` }
        const request = { purpose: `watch the TaskActions of namespace ${namespace}`, path, query }
        const response = yield* open(request)
        if (response.status !== 200) return yield* watchError(request, yield* statusOf(response))
        return Stream.orElseIfEmptyStream(eventsOf(request, response.body), () =>
          Stream.execute(failIfAhead(resourceVersion))
        )
      }).pipe(Stream.unwrapScoped)

    return {
      identity: object({ purpose: `read namespace ${namespace}`, path: `/api/v1/${namespacePath}` }, ({ code }) =>
        Effect.succeed(code === 403 || code === 404)
      ).pipe(Effect.map(uidOf)),
      list: Stream.paginateEffect("", (token) =>
        Effect.map(page({ limit: `${pageSize}`, ...(token && { continue: token }) }), ({ items, metadata }) => [
          { objects: items, resourceVersion: metadata.resourceVersion, remaining: metadata.remainingItemCount },
          Option.fromNullable(metadata.continue || undefined)
        ])
      ).pipe(Stream.bufferChunks({ capacity: 1 })),
      watch,
      get,
      // The server refuses a patch with another UID. Other faults have the same codes, so a read tells them apart.
      label: ({ name, uid }, labels) =>
        object({ ...about("label", name), patch: { metadata: { uid, labels } } }, (status) =>
          status.code === 409 || status.code === 422
            ? Effect.map(get(name), (found) => uidOf(found) !== uid)
            : Effect.succeed(isAbsent(status, name))
        ).pipe(Effect.asVoid)
    }
  })

/** The `Cluster` of a Kubernetes API server. */
export const layer = (options: Options): Layer.Layer<Cluster, KubeconfigInvalid> => Layer.scoped(Cluster, make(options))
