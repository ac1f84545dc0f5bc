import { Effect, Schema } from "effect"
import { generateKeyPairSync, randomUUID } from "node:crypto"
import * as Path from "node:path"
import * as Yaml from "yaml"
import * as KubeClient from "./KubeClient.js"
import * as Process from "./Process.js"
import * as Tools from "./Tools.js"

/** Accepts any spec and status, so that tests can also store malformed ones. */
const TASK_ACTION_CRD = {
  apiVersion: "apiextensions.k8s.io/v1",
  kind: "CustomResourceDefinition",
  metadata: { name: "taskactions.flyte.org" },
  spec: {
    group: "flyte.org",
    scope: "Namespaced",
    names: { kind: "TaskAction", plural: "taskactions" },
    versions: [
      {
        name: "v1",
        served: true,
        storage: true,
        subresources: { status: {} },
        schema: { openAPIV3Schema: { type: "object", "x-kubernetes-preserve-unknown-fields": true } }
      }
    ]
  }
}

/** How to start an API server. */
export interface Options {
  /** A YAML file with the TaskAction CRD to install in place of the permissive one. */
  readonly crdFile?: string
  /** More kube-apiserver flags. */
  readonly flags?: ReadonlyArray<string>
}

const decodeRevision = Schema.decodeUnknownSync(Schema.Struct({ header: Schema.Struct({ revision: Schema.String }) }))

const startEtcd = (cwd: string) =>
  Effect.gen(function* () {
    const url = `http://${Process.LOOPBACK}:${yield* Process.freePort}`
    const peerUrl = `http://${Process.LOOPBACK}:${yield* Process.freePort}`
    const args = [
      "--data-dir=etcd",
      `--listen-client-urls=${url}`,
      `--advertise-client-urls=${url}`,
      `--listen-peer-urls=${peerUrl}`,
      `--initial-advertise-peer-urls=${peerUrl}`,
      `--initial-cluster=default=${peerUrl}`,
      "--unsafe-no-fsync"
    ]
    const command = yield* Tools.etcd
    const server = yield* Process.serve(
      { command, args, cwd, stopSignal: "SIGKILL" },
      Process.answersOk(`${url}/health`)
    )
    const call = async (method: string, body: object) => {
      const response = await fetch(`${url}/v3/kv/${method}`, { method: "POST", body: JSON.stringify(body) })
      if (!response.ok) throw new Error(await response.text())
      return decodeRevision(await response.json()).header.revision
    }
    // The write moves the revision past every version that a client can hold.
    const compact = Process.attempt("compact etcd", async () => {
      await call("compaction", { revision: await call("put", { key: btoa("compacted") }), physical: true })
    })
    return { url, server, compact }
  })

/** A watch is refused with 429 until the server has filled its cache of the resource. */
const watchWorks = (client: KubeClient.KubeClient) =>
  client.request(
    "GET",
    `${KubeClient.taskActionsPath("default")}?watch=1&resourceVersion=0&timeoutSeconds=1&labelSelector=none`
  )

/** Starts a private etcd and kube-apiserver, with RBAC and the TaskAction CRD, on free loopback ports. */
export const start = (options: Options = {}) =>
  Effect.gen(function* () {
    const cwd = yield* Process.temporaryDirectory("apiserver")
    const command = yield* Tools.kubeApiServer
    const etcd = yield* startEtcd(cwd)
    const port = yield* Process.freePort
    const token = randomUUID()
    const key = generateKeyPairSync("ec", { namedCurve: "P-256" }).privateKey.export({ type: "sec1", format: "pem" })
    yield* Process.writeFile(Path.join(cwd, "accounts.key"), key.toString())
    yield* Process.writeFile(Path.join(cwd, "tokens.csv"), `${token},admin,1,system:masters\n`)
    const args = [
      `--etcd-servers=${etcd.url}`,
      "--cert-dir=certs",
      `--secure-port=${port}`,
      `--bind-address=${Process.LOOPBACK}`,
      `--advertise-address=${Process.LOOPBACK}`,
      "--endpoint-reconciler-type=none",
      "--token-auth-file=tokens.csv",
      "--authorization-mode=RBAC",
      "--service-account-issuer=https://localhost",
      "--service-account-key-file=accounts.key",
      "--service-account-signing-key-file=accounts.key",
      "--service-cluster-ip-range=10.0.0.0/24",
      "--disable-admission-plugins=ServiceAccount",
      ...(options.flags ?? [])
    ]
    const readCoordinates = Effect.map(
      Process.readFile(Path.join(cwd, "certs", "apiserver.crt")),
      (certificate): KubeClient.Coordinates => ({ port, token, certificate })
    )
    const ready = readCoordinates.pipe(
      Effect.flatMap(KubeClient.make),
      Effect.flatMap((probe) => probe.request("GET", "/readyz")),
      Effect.scoped
    )
    // A graceful stop waits up to a minute for open watches, and all state is in etcd.
    const server = yield* Process.serve({ command, args, cwd, stopSignal: "SIGKILL" }, ready)

    const coordinates = yield* readCoordinates
    const client = yield* KubeClient.make(coordinates)
    const crd: unknown = options.crdFile ? Yaml.parse(yield* Process.readFile(options.crdFile)) : TASK_ACTION_CRD
    yield* client.request("POST", "/apis/apiextensions.k8s.io/v1/customresourcedefinitions", crd)
    const untilWatchable = Effect.flatMap(server.child, (child) => child.waitUntil(watchWorks(client)))
    yield* untilWatchable
    return {
      ...server,
      restart: Effect.zipLeft(server.restart, untilWatchable),
      port,
      coordinates,
      client,
      /** The path of an administrator's kubeconfig. `client.kubeconfig` writes others. */
      kubeconfig: yield* client.kubeconfig(),
      etcd: { ...etcd.server, url: etcd.url },
      /**
       * Discards etcd's history. The server's watch cache keeps its own, so an old version
       * is sure to be answered with 410 only after `restart`, or with `--watch-cache=false`.
       */
      compact: etcd.compact
    }
  })

/** What `start` gives. */
export type ApiServer = Effect.Effect.Success<ReturnType<typeof start>>
