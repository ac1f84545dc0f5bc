import { type Duration, Effect } from "effect"
import * as Assert from "node:assert/strict"
import * as Flyte from "../../bench/peer/Flyte.js"
import * as Recorder from "../support/Recorder.js"
import * as ApiServer from "../support/servers/ApiServer.js"
import * as Postgres from "../support/servers/Postgres.js"
import * as Process from "../support/servers/Process.js"

/** What the check is given. */
export interface Options {
  readonly peer: string
  readonly crd?: string
  readonly python?: string
  readonly actions: number
}

/** A Postgres and an API server of the check's own: Flyte watches every namespace. */
export const start = (options: Options) =>
  Effect.gen(function* () {
    const servers = [Postgres.start(), ApiServer.start({ crdFile: options.crd })] as const
    const [postgres, api] = yield* Effect.all(servers, { concurrency: 2 })
    const { kubeconfig } = api
    const namespace = yield* api.client.createNamespace
    return {
      ...options,
      postgres,
      taskActions: api.client.taskActions(namespace),
      /** The flags that point a command at the cluster. */
      cluster: ["--namespace", namespace, "--kubeconfig", kubeconfig],
      flyte: (databaseUrl: string) => Flyte.start({ binary: options.peer, databaseUrl, kubeconfig, namespace }),
      serve: (databaseUrl: string, flags: ReadonlyArray<string> = []) =>
        Recorder.start(["serve", "--database-url", databaseUrl, ...flags])
    }
  })

/** What `start` gives. */
export type World = Effect.Effect.Success<ReturnType<typeof start>>

/** One by one, since a busy API server times out on a large collection. */
export const emptyCluster = ({ taskActions }: World) =>
  Effect.flatMap(
    taskActions.list(),
    Effect.forEach(({ metadata }) => taskActions.delete(metadata.name), { concurrency: 16 })
  )

/** Waits until `read` gives what is expected, and otherwise fails with the difference. */
export const soon = <A, E, R>(
  what: string,
  read: Effect.Effect<A, E, R>,
  expected: A,
  within: Duration.DurationInput = "1 minute"
) =>
  read.pipe(
    Effect.flatMap((found) => Process.attempt(what, async () => Assert.deepEqual(found, expected))),
    (check) => Process.eventually(check, within)
  )

/** The number of rows of `actions` that meet an SQL condition. */
export const countRows = (database: string, where = "true") =>
  Effect.map(Postgres.query(database, `select count(*) from actions where ${where}`), ([row]) => Number(row?.count))

/** Flyte's identifier for a run, as JSON. */
export const runId = (name = "run1") => ({ project: "flytesnacks", domain: "development", name })

/** Flyte's identifier for an action, as JSON. */
export const actionId = (name = "a0", run = "run1") => ({ run: runId(run), name })
