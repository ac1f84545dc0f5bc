import { Effect } from "effect"
import * as Path from "node:path"
import * as Yaml from "yaml"
import * as Process from "../../test/support/servers/Process.js"

const LOG_WARNINGS = 3
const OFF = "0"
// Flyte reads a webhook port of 0 as 9443, so only an impossible port keeps the webhook from listening.
const IMPOSSIBLE_PORT = 65_536
// The defaults of Flyte's Helm chart. Left unset, Flyte keeps no idle connection, which would be an unfair handicap.
const CHART_POOL = { maxIdleConnections: 10, maxOpenConnections: 100, connMaxLifeTime: "1h" }

/** What to run, and against which servers. */
export interface Options {
  /** The path of a Flyte binary that reads the single binary's configuration. */
  readonly binary: string
  readonly databaseUrl: string
  readonly kubeconfig: string
  /** The connections that it keeps open, if not its chart's default. */
  readonly idleConnections?: number | undefined
  /** Where Flyte creates TaskActions. It watches every namespace. */
  readonly namespace: string
  /**
   * Flyte's executor serves an admission webhook on all interfaces, and has no setting to narrow that.
   * A binary with the executor runs only if this is set; do so in a network namespace that has just loopback.
   */
  readonly allowWebhookOnAllInterfaces?: boolean
}

const postgresConfig = (url: URL) => ({
  host: url.hostname,
  readReplicaHost: url.hostname,
  port: Number(url.port),
  dbname: url.pathname.slice(1),
  username: decodeURIComponent(url.username),
  password: decodeURIComponent(url.password),
  options: "sslmode=disable"
})

/** Starts Flyte with its default tuning and waits until it serves. It stops with the scope. */
export const start = (options: Options) =>
  Effect.gen(function* () {
    const cwd = yield* Process.temporaryDirectory("flyte")
    const port = yield* Process.freePort
    const kubernetes = { namespace: options.namespace, kubeconfig: Path.resolve(options.kubeconfig) }
    const config = {
      logger: { level: LOG_WARNINGS },
      // With storage in memory, the single binary never reports ready.
      storage: { type: "local", container: "data", stow: { kind: "local", config: { path: cwd } } },
      runs: {
        server: { host: Process.LOOPBACK, port },
        storagePrefix: "file://data",
        database: {
          ...CHART_POOL,
          maxIdleConnections: options.idleConnections ?? CHART_POOL.maxIdleConnections,
          postgres: postgresConfig(new URL(options.databaseUrl))
        }
      },
      actions: { kubernetes },
      secret: { kubernetes, webhookUrl: "" },
      executor: { metricsBindAddress: OFF, healthProbeBindAddress: OFF },
      webhook: {
        listenPort: options.allowWebhookOnAllInterfaces ? yield* Process.freePort : IMPOSSIBLE_PORT,
        cacheInvalidationPort: 0,
        disableCreateMutatingWebhookConfig: true,
        localCert: true,
        certDir: Path.join(cwd, "certs")
      }
    }
    const args = ["--config", yield* Process.writeFile(Path.join(cwd, "config.yaml"), Yaml.stringify(config))]
    const env = { FLYTE_DISABLE_SENTRY: "true", KUBECONFIG: kubernetes.kubeconfig }
    const url = `http://${Process.LOOPBACK}:${port}`
    const child = yield* Process.spawn({ command: Path.resolve(options.binary), args, cwd, env })
    yield* child.waitUntil(Process.answersOk(`${url}/readyz`))
    return { ...child, url }
  })

/** A running Flyte: its `url`, `pid`, `output` and the means to stop it. */
export type Flyte = Effect.Effect.Success<ReturnType<typeof start>>
