import type { KubeConfig } from "@kubernetes/client-node"
import { Array as Arr, Config, Data, Effect, Predicate, Schema } from "effect"
import * as Yaml from "js-yaml"
import { existsSync, readFileSync } from "node:fs"
import { Agent } from "node:http"
import type { RequestOptions } from "node:https"
import { homedir } from "node:os"
import * as Path from "node:path"

/** There is no kubeconfig, or it or a file that it names cannot be used. */
export class KubeconfigInvalid extends Data.TaggedError("KubeconfigInvalid")<{ readonly message: string }> {}

/** Where the API server is, and how to prove who we are. */
export interface Credentials {
  readonly server: URL
  readonly headers: RequestOptions["headers"]
  readonly auth: RequestOptions["auth"]
  /** Holds the certificates and the proxy. */
  readonly agent: Agent
}

/** The files to read, in kubectl's order. None means the pod's service account. */
const locate = (explicit: string | undefined) =>
  Effect.gen(function* () {
    if (explicit !== undefined) return [explicit]
    const variable = (name: string) => Effect.orDie(Config.withDefault(Config.string(name), ""))
    const listed = (yield* variable("KUBECONFIG")).split(Path.delimiter).filter((file) => file !== "")
    const candidates =
      listed.length > 0 ? listed : [Path.join((yield* variable("HOME")) || homedir(), ".kube", "config")]
    const files = candidates.filter((file) => existsSync(file))
    if (files.length > 0) return files
    if (listed.length === 0 && (yield* variable("KUBERNETES_SERVICE_HOST")) !== "") return []
    return yield* new KubeconfigInvalid({
      message: `no kubeconfig at ${candidates.join(" or ")}. Give --kubeconfig, set KUBECONFIG, or run in a pod`
    })
  })

const decodeTokenFiles = Schema.decodeUnknownOption(
  Schema.Struct({ name: Schema.String, user: Schema.Struct({ tokenFile: Schema.NonEmptyString }) })
)

/** The library does not know kubeconfig's `tokenFile`. As in kubectl, the file wins over `token`. */
const tokenFileOf = (file: string, userName: string) => {
  const document: unknown = Yaml.load(readFileSync(file, "utf8"))
  const users: Array<unknown> =
    Predicate.hasProperty(document, "users") && Array.isArray(document.users) ? document.users : []
  const found = Arr.filterMap(users, (user) => decodeTokenFiles(user)).find(({ name }) => name === userName)
  return found && Path.resolve(Path.dirname(file), found.user.tokenFile)
}

/** The cluster and user of a context. As in kubectl, the first file to define a name wins; the library would throw. */
const select = (
  sources: ReadonlyArray<{ file: string | undefined; config: KubeConfig }>,
  pinned: string | undefined
) => {
  const first = <A>(pick: (config: KubeConfig) => A | null | undefined) =>
    sources.flatMap(({ config, file }) => {
      const value = pick(config)
      return value ? [{ value, file }] : []
    })[0]
  const contextName = pinned ?? first((config) => config.getCurrentContext())?.value
  if (contextName === undefined) throw new Error("current-context is not set")
  const context = first((config) => config.getContextObject(contextName))?.value
  if (context === undefined) throw new Error(`there is no context ${contextName}`)
  const cluster = first((config) => config.getCluster(context.cluster))?.value
  if (cluster === undefined) throw new Error(`there is no cluster ${context.cluster}`)
  const server = URL.parse(cluster.server)
  if (server === null || !/^https?:$/.test(server.protocol)) {
    throw new Error(`the server of cluster ${cluster.name} is not an http or https URL`)
  }
  const user = first((config) => config.getUser(context.user))
  if (user === undefined && context.user) throw new Error(`there is no user ${context.user}`)
  const tokenFile = user?.file && tokenFileOf(user.file, context.user)
  return {
    contextName,
    server,
    // The library refuses plain http, as `kubectl proxy` serves it, without this flag.
    cluster: { ...cluster, skipTLSVerify: cluster.skipTLSVerify || server.protocol === "http:" },
    // Without a user the library would ignore the cluster's certificate authority.
    user: {
      name: "anonymous",
      ...user?.value,
      token: (tokenFile ? readFileSync(tokenFile, "utf8") : user?.value.token)?.trim()
    }
  }
}

/** Parsers quote their input, which may hold a token: YAML's after the first line, JSON's within it. */
const causeOf = (error: unknown) => {
  if (error instanceof SyntaxError) return "the credential plugin did not print JSON"
  return (error instanceof Error ? error.message : String(error)).trim().split("\n", 1).join("")
}

/**
 * Gives a function that reads the credentials from their files again. With `refused`, a plugin's cached token is
 * dropped too. The context stays the first one read, so that `kubectl config use-context` cannot move a running process.
 */
export const reader = (kubeconfig: string | undefined) =>
  Effect.gen(function* () {
    const files = yield* locate(kubeconfig)
    // Unbundled, loading takes most of a second, which commands without a cluster should not pay.
    const { KubeConfig } = yield* Effect.promise(() => import("./ClientLibrary.js"))
    const subject = files.length === 0 ? "the pod's service account" : `kubeconfig ${files.join(", ")}`
    const load = (file: string | undefined) => {
      const config = new KubeConfig()
      if (file === undefined) config.loadFromCluster()
      else if (readFileSync(file, "utf8").trim() !== "") config.loadFromFile(file)
      return { file, config }
    }
    let authenticator = new KubeConfig()
    let pinned: string | undefined
    return (refused: boolean): Effect.Effect<Credentials, KubeconfigInvalid> =>
      Effect.tryPromise({
        try: async () => {
          const { cluster, contextName, server, user } = select(
            files.length > 0 ? files.map(load) : [load(undefined)],
            pinned
          )
          pinned = contextName
          if (refused) authenticator = new KubeConfig()
          authenticator.loadFromClusterAndUser(cluster, user)
          const options: RequestOptions = {}
          await authenticator.applyToHTTPSOptions(options)
          const { agent, auth, headers } = options
          if (!(agent instanceof Agent)) throw new Error("the Kubernetes client made no agent")
          return { server, headers, auth, agent }
        },
        catch: (error) => new KubeconfigInvalid({ message: `cannot use ${subject}: ${causeOf(error)}` })
      })
  })
