/** Memory, and the time of what has no peer: start-up, the sweep and the audit. */
import { Effect, Schedule, Schema } from "effect"
import { Status } from "../../src/services/Status.js"
import { commandPath } from "../../test/support/Recorder.js"
import * as Process from "../../test/support/servers/Process.js"
import * as ChurningCluster from "../load/ChurningCluster.js"
import * as Cluster from "../load/Cluster.js"
import {
  both,
  countRows,
  expectCount,
  type Figure,
  freshDatabase,
  type Scenario,
  startRecorder,
  startService
} from "../Scenario.js"
import { cpuMicros, residentMb } from "../Usage.js"
import { shapes, taskActions } from "../Workload.js"

/** A TaskAction of about 3 KB. */
const shape = { ...shapes.usual, specBytes: 1_600 }

const memoryTarget = { atMost: 300 }

const statusOf = (url: string) =>
  Process.attempt("ask for the status", async () => (await fetch(`${url}/status`)).json()).pipe(
    Effect.flatMap(Schema.decodeUnknown(Status))
  )

const waitFor = (url: string, test: (status: Status) => boolean) =>
  statusOf(url).pipe(
    Effect.repeat({ schedule: Schedule.spaced("200 millis"), until: test }),
    Effect.zipRight(statusOf(url)),
    Effect.timeout("20 minutes")
  )

const isSettled = ({ watcher }: Status) => watcher?.lastSweep !== undefined && watcher.unreported === 0

const expectRows = (database: string, where: string, count: number) =>
  Effect.flatMap(countRows(database, `actions where ${where}`), (found) =>
    expectCount(`rows where ${where}`, found, count)
  )

const startUp: Scenario = {
  name: "start-up",
  prepare: (lab) =>
    Effect.succeed(
      both((subject) =>
        Effect.gen(function* () {
          const database = yield* freshDatabase(lab)
          const started = performance.now()
          yield* startService(lab, subject, database, { namespace: Cluster.namespace })
          return [
            {
              name: "Start-up to ready, on an empty database",
              unit: "ms",
              target: { atMost: 1_000 },
              value: performance.now() - started
            }
          ]
        })
      )
    )
}

const idle = (key: string, size: number): Scenario => ({
  name: key,
  prepare: (lab) =>
    Effect.gen(function* () {
      const count = lab.sized(size)
      const name = `${count.toLocaleString("en-US")} live TaskActions of 3 KB`
      const nth = taskActions(shape)
      yield* Effect.zipRight(
        Cluster.emptyAfterwards(lab),
        Cluster.fill(lab, count, (index) => nth(index, "RUNNING"))
      )

      const watch = (database: string) =>
        Effect.gen(function* () {
          const flags = ["--sweep-interval", "10s"]
          const { pid, url } = yield* startService(lab, "recorder", database, { namespace: Cluster.namespace, flags })
          const first = (yield* waitFor(url, isSettled)).watcher?.lastSweep
          const before = cpuMicros(pid)
          const { watcher } = yield* waitFor(
            url,
            (status) => status.watcher?.lastSweep?.finishedAt !== first?.finishedAt
          )
          yield* expectRows(database, "phase = 4", count)
          return [
            { name: `${name}: peak memory`, unit: "MB", target: memoryTarget, value: residentMb(pid) },
            { name: `${name}: one sweep`, unit: "s", value: (watcher?.lastSweep?.durationMs ?? NaN) / 1e3 },
            { name: `${name}: one sweep's CPU`, unit: "s", value: (cpuMicros(pid) - before) / 1e6 }
          ]
        }).pipe(Effect.scoped)

      const audit = (database: string) =>
        Effect.gen(function* () {
          const args = [commandPath(), "audit", "--database-url", database, "--namespace", Cluster.namespace]
          const started = performance.now()
          const child = yield* Process.spawn({
            command: process.execPath,
            args: [...args, "--kubeconfig", lab.api.kubeconfig]
          })
          let peak = 0
          const sample = Effect.try(() => (peak = Math.max(peak, residentMb(child.pid) || 0)))
          yield* Effect.forkScoped(Effect.repeat(sample, Schedule.spaced("20 millis")))
          yield* expectCount("the audit's exit code", Number(yield* child.exited), 0)
          return [
            { name: `${name}: audit`, unit: "s", value: (performance.now() - started) / 1e3 },
            { name: `${name}: audit's peak memory`, unit: "MB", value: peak }
          ]
        })

      return {
        recorder: Effect.flatMap(freshDatabase(lab), (database) =>
          Effect.zipWith(watch(database), audit(database), (first, second) => [...first, ...second])
        )
      }
    })
})

const churn: Scenario = {
  name: "churn",
  prepare: (lab) =>
    Effect.succeed({
      recorder: Effect.gen(function* () {
        const [live, passing] = [lab.sized(100_000), lab.sized(1_000_000)]
        const name = `${passing.toLocaleString("en-US")} actions pass through ${live.toLocaleString("en-US")} live ones`
        const database = yield* freshDatabase(lab)
        const cluster = yield* ChurningCluster.start(taskActions(shape), live, passing)
        const flags = ["--namespace", "flyte", "--kubeconfig", cluster.kubeconfig, "--sweep-interval", "1d"]
        const { pid, url } = yield* startRecorder(lab, ["--database-url", database, ...flags])
        yield* Effect.zipRight(waitFor(url, isSettled), cluster.churn)
        const figures: Array<Figure> = []
        for (const percent of [10, 50, 100]) {
          yield* waitFor(url, ({ reports }) => reports >= live + (2 * passing * percent) / 100)
          figures.push({
            name: `${name}: peak memory at ${percent}%`,
            unit: "MB",
            target: memoryTarget,
            value: residentMb(pid)
          })
        }
        yield* Effect.zipRight(expectRows(database, "phase = 5", passing), expectRows(database, "phase = 4", live))
        return figures
      })
    })
}

export const footprints: ReadonlyArray<Scenario> = [startUp, idle("idle-small", 10_000), idle("idle", 100_000), churn]
