import { fromBinary } from "@bufbuild/protobuf"
import { Array as Arr, Effect } from "effect"
import { setTimeout as sleep } from "node:timers/promises"
import { actionIdentifier, runIdentifier } from "../../src/domain/Identifiers.js"
import { InternalRunService } from "../../src/domain/idl/flyteidl2/workflow/internal_run_service_pb.js"
import { RunService } from "../../src/domain/idl/flyteidl2/workflow/run_service_pb.js"
import type { ActionRecord } from "../../src/domain/Report.js"
import { recordRequest, updateRequest } from "../../src/layers/connect/WriteMessages.js"
import { query } from "../../test/support/servers/Postgres.js"
import * as Streams from "../load/Streams.js"
import { call, caller, runJobs } from "../load/Unary.js"
import { both, expectCount, freshDatabase, type Scenario, startService } from "../Scenario.js"
import { quantile } from "../Usage.js"
import { records, shapes } from "../Workload.js"

const { recordAction, updateActionStatus } = InternalRunService.method
const { watchActionDetails, watchActions } = RunService.method

const recordAll = (url: string, actions: ReadonlyArray<ActionRecord>) =>
  Effect.tryPromise(() =>
    runJobs(
      url,
      32,
      actions.map((record) => [call(recordAction, recordRequest(record))])
    )
  )

const [watchers, updatesPerSecond] = [200, 500]

/** Each update starts a new attempt, which both services apply, and which tells its message from every other. */
const delivery: Scenario = {
  name: "delivery",
  prepare: (lab) =>
    Effect.sync(() => {
      const actions = records(shapes.usual, watchers)
      const rounds = { warmUp: 10, timed: lab.sized(25) }
      const updates = Arr.makeBy((rounds.warmUp + rounds.timed) * watchers, (index) => {
        const { id } = Arr.unsafeGet(actions, index % watchers)
        const status = { phase: "RUNNING", attempts: 2 + Math.floor(index / watchers) } as const
        return call(updateActionStatus, updateRequest({ id, status }))
      })
      return both((subject) =>
        Effect.gen(function* () {
          const { url } = yield* startService(lab, subject, yield* freshDatabase(lab))
          yield* recordAll(url, actions)
          const connections = yield* Effect.replicateEffect(Streams.session(url), 4)
          const arrivals: Array<{ watcher: number; at: number; message: Buffer }> = []
          actions.forEach(({ id }, watcher) => {
            const onMessages = (messages: Array<Buffer>) =>
              arrivals.push(...messages.map((message) => ({ watcher, at: performance.now(), message })))
            Streams.open(Arr.unsafeGet(connections, watcher % 4), watchActionDetails, onMessages, () => undefined).end(
              Streams.envelope(watchActionDetails, { actionId: actionIdentifier(id) })
            )
          })
          yield* Effect.sleep("2 seconds")

          const sentAt: Array<number> = []
          yield* Effect.tryPromise(async () => {
            const [queue, start] = [updates.entries(), performance.now()]
            const work = async () => {
              const { close, send } = await caller(url)
              for (const [index, update] of queue) {
                await sleep(start + (index * 1000) / updatesPerSecond - performance.now())
                sentAt[index] = performance.now()
                await send(update)
              }
              close()
            }
            await Promise.all(Arr.makeBy(64, work))
            await sleep(1_000)
          })

          const firstTimed = rounds.warmUp * watchers
          const delays = new Map<number, number>()
          for (const { at, message, watcher } of arrivals) {
            const attempts = fromBinary(watchActionDetails.output, message).details?.status?.attempts ?? 0
            const index = (attempts - 2) * watchers + watcher
            if (index >= firstTimed && !delays.has(index)) delays.set(index, at - Arr.unsafeGet(sentAt, index))
          }
          const name = "Write to WatchActionDetails, 200 watchers, 500 updates/s"
          return [
            { name: `${name}: p99`, unit: "ms", target: 2, value: quantile([...delays.values()], 0.99) },
            { name: `${name}: median`, unit: "ms", value: quantile([...delays.values()], 0.5) },
            { name: `${name}: missed`, unit: "updates", value: updates.length - firstTimed - delays.size }
          ]
        })
      )
    })
}

/** Messages are decoded after the stream has gone quiet, so that decoding delays none of them. */
const readTree = (url: string, root: ActionRecord) =>
  Effect.flatMap(Streams.session(url), (connection) =>
    Effect.async<Array<{ at: number; message: Buffer }>, Error>((resume) => {
      const [started, arrivals] = [performance.now(), Arr.empty<{ at: number; message: Buffer }>()]
      let quiet: NodeJS.Timeout | undefined
      const onMessages = (messages: Array<Buffer>) => {
        arrivals.push(...messages.map((message) => ({ at: performance.now() - started, message })))
        clearTimeout(quiet)
        quiet = setTimeout(() => resume(Effect.succeed(arrivals)), 1_000)
      }
      Streams.open(connection, watchActions, onMessages, (error) => resume(Effect.fail(error))).end(
        Streams.envelope(watchActions, { runId: runIdentifier(root.id) })
      )
    })
  ).pipe(Effect.scoped)

const tree = (key: string, size: number): Scenario => ({
  name: key,
  prepare: (lab) =>
    Effect.sync(() => {
      const children = lab.sized(size)
      const shape = { ...shapes.usual, runSize: Infinity }
      const runs = [records(shape, 5_001, "warm"), records(shape, children + 1)] as const
      return both((subject) =>
        Effect.gen(function* () {
          const database = yield* freshDatabase(lab)
          // One stream uses one connection. More idle ones only make Flyte quicker to fill the run.
          const { url } = yield* startService({ ...lab, peerIdleConnections: 100 }, subject, database)
          // Flyte's stream fails on a child that is older than its parent.
          for (const run of runs) yield* Effect.zipRight(recordAll(url, run.slice(0, 1)), recordAll(url, run.slice(1)))
          yield* query(database, "vacuum analyze")
          yield* Effect.replicateEffect(readTree(url, Arr.unsafeGet(runs[0], 0)), 3)
          const arrivals = yield* readTree(url, Arr.unsafeGet(runs[1], 0))

          const names = new Set<string | undefined>()
          let [counted, whole] = [Infinity, Infinity]
          for (const { at, message } of arrivals) {
            for (const { action, childrenPhaseCounts } of fromBinary(watchActions.output, message).enrichedActions) {
              if (childrenPhaseCounts[1] === children) counted = Math.min(counted, at)
              if (names.add(action?.id?.name).size > children) whole = Math.min(whole, at)
            }
          }
          yield* expectCount("actions in the tree", counted < Infinity ? names.size : 0, children + 1)
          const name = `WatchActions, ${children.toLocaleString("en-US")} children`
          return [
            { name: `${name}: complete counts`, unit: "ms", target: 10, value: counted },
            { name: `${name}: whole snapshot`, unit: "ms", target: 2, value: whole }
          ]
        })
      )
    })
})

export const watches: ReadonlyArray<Scenario> = [delivery, tree("tree", 20_000)]
