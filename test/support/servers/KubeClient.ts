import { Data, Effect } from "effect"
import { randomBytes } from "node:crypto"
import type { IncomingMessage } from "node:http"
import * as Https from "node:https"
import * as Path from "node:path"
import { text } from "node:stream/consumers"
import * as Process from "./Process.js"

const BULK_CONCURRENCY = 16
const PAGE_SIZE = 500

/** How to reach an API server. Plain data, so it can pass between processes. */
export interface Coordinates {
  readonly port: number
  readonly token: string
  /** The certificate to trust, as PEM. */
  readonly certificate: string
}

/** A TaskAction to create. Its `apiVersion` and `kind` may be left out. */
export interface Manifest {
  readonly metadata: { readonly name: string; readonly [field: string]: unknown }
  readonly spec?: unknown
  readonly status?: unknown
}

/** A TaskAction as the API server returns it. */
export interface Stored extends Manifest {
  readonly metadata: Manifest["metadata"] & {
    readonly uid: string
    readonly resourceVersion: string
    readonly labels?: Readonly<Record<string, string>>
  }
}

/** The API server answered with a status other than 2xx. */
export class Refused extends Data.TaggedError("Refused")<{ readonly status: number; readonly message: string }> {}

/** The path of the TaskActions in one namespace, or in all. */
export const taskActionsPath = (namespace?: string) =>
  `/apis/flyte.org/v1${namespace === undefined ? "" : `/namespaces/${namespace}`}/taskactions`

const contentType = (method: string, body: unknown) => {
  if (method !== "PATCH") return "application/json"
  return Array.isArray(body) ? "application/json-patch+json" : "application/merge-patch+json"
}

/** Sends a request and gives the JSON answer, unchecked. A PATCH is a JSON patch for an array, else a merge patch. */
export type Request = <A = unknown>(
  method: string,
  path: string,
  body?: unknown
) => Effect.Effect<A, Refused | Process.ServerError>

const taskActions = (request: Request, namespace: string) => {
  const path = taskActionsPath(namespace)
  const setStatus = (name: string, status: unknown) =>
    request<Stored>("PATCH", `${path}/${name}/status`, [{ op: "add", path: "/status", value: status }])
  const create = ({ status, ...manifest }: Manifest) =>
    request<Stored>("POST", path, {
      apiVersion: "flyte.org/v1",
      kind: "TaskAction",
      ...manifest,
      metadata: { ...manifest.metadata, namespace, resourceVersion: undefined }
    }).pipe(
      Effect.flatMap((stored) =>
        status === undefined ? Effect.succeed(stored) : setStatus(stored.metadata.name, status)
      )
    )
  const list = (labelSelector = "") =>
    Effect.gen(function* () {
      const items: Array<Stored> = []
      const query = new URLSearchParams({ labelSelector, limit: String(PAGE_SIZE) })
      do {
        const page = yield* request<{ items: Array<Stored>; metadata: { continue?: string } }>(
          "GET",
          `${path}?${query}`
        )
        items.push(...page.items)
        query.set("continue", page.metadata.continue ?? "")
      } while (query.get("continue"))
      return items
    })
  return {
    /** Creates it, then sets its status if it has one: a watcher sees two events. */
    create,
    createAll: (manifests: Iterable<Manifest>, concurrency = BULK_CONCURRENCY) =>
      Effect.forEach(manifests, create, { concurrency }),
    /** Replaces the whole status. */
    setStatus,
    patch: (name: string, patch: unknown) => request<Stored>("PATCH", `${path}/${name}`, patch),
    get: (name: string) => request<Stored>("GET", `${path}/${name}`),
    list,
    delete: (name: string) => Effect.asVoid(request("DELETE", `${path}/${name}`)),
    deleteAll: Effect.asVoid(request("DELETE", path))
  }
}

/** The TaskActions of one namespace. */
export type TaskActions = ReturnType<typeof taskActions>

const writeKubeconfig = ({ port, token, certificate }: Coordinates, namespace: string | undefined) =>
  Effect.gen(function* () {
    const cluster = { server: `https://${Process.LOOPBACK}:${port}`, "certificate-authority-data": btoa(certificate) }
    const kubeconfig = {
      apiVersion: "v1",
      kind: "Config",
      "current-context": "test",
      clusters: [{ name: "test", cluster }],
      users: [{ name: "test", user: { token } }],
      contexts: [{ name: "test", context: { cluster: "test", user: "test", namespace } }]
    }
    const directory = yield* Process.temporaryDirectory("kubeconfig")
    return yield* Process.writeFile(Path.join(directory, "kubeconfig"), JSON.stringify(kubeconfig))
  })

/** A small keep-alive client. It shares no code with the product, so it can check the product. */
export const make = (coordinates: Coordinates) =>
  Effect.gen(function* () {
    const agent = yield* Effect.acquireRelease(
      Effect.sync(() => new Https.Agent({ keepAlive: true, ca: coordinates.certificate })),
      (acquired) => Effect.sync(() => acquired.destroy())
    )
    const request: Request = (method, path, body) =>
      Process.attempt(`${method} ${path}`, async (signal) => {
        const headers = { authorization: `Bearer ${coordinates.token}`, "content-type": contentType(method, body) }
        const options = { host: Process.LOOPBACK, port: coordinates.port, agent, method, path, headers, signal }
        const response = await new Promise<IncomingMessage>((resolve, reject) =>
          Https.request(options, resolve).on("error", reject).end(JSON.stringify(body))
        )
        const answer = await text(response)
        const isJson = answer !== "" && response.headers["content-type"] === "application/json"
        return { status: response.statusCode ?? 0, answer, isJson }
      }).pipe(
        Effect.filterOrFail(
          ({ status }) => status >= 200 && status < 300,
          ({ status, answer }) => new Refused({ status, message: `${method} ${path}: ${status} ${answer}` })
        ),
        Effect.map(({ answer, isJson }) => (isJson ? JSON.parse(answer) : answer))
      )
    return {
      request,
      taskActions: (namespace: string) => taskActions(request, namespace),
      /** Creates an empty namespace and gives its name. */
      createNamespace: Effect.suspend(() => {
        const name = `test-${randomBytes(6).toString("hex")}`
        return request("POST", "/api/v1/namespaces", { metadata: { name } }).pipe(Effect.as(name))
      }),
      /** Creates a service account that may do nothing until a role is bound to it, and gives its token. */
      createServiceAccount: (namespace: string, name: string) =>
        Effect.gen(function* () {
          const path = `/api/v1/namespaces/${namespace}/serviceaccounts`
          yield* request("POST", path, { metadata: { name } })
          const issued = yield* request<{ status: { token: string } }>("POST", `${path}/${name}/token`, { spec: {} })
          return issued.status.token
        }),
      /** Writes a kubeconfig that lasts as long as the scope, and gives its path. */
      kubeconfig: (overrides: { readonly port?: number; readonly token?: string; readonly namespace?: string } = {}) =>
        writeKubeconfig({ ...coordinates, ...overrides }, overrides.namespace)
    }
  })

/** What `make` gives. */
export type KubeClient = Effect.Effect.Success<ReturnType<typeof make>>
