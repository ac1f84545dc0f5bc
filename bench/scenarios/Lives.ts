/** An action's life: one record and three updates. */
import { Effect, Schema } from "effect"
import { join } from "node:path"
import { InternalRunService } from "../../src/domain/idl/flyteidl2/workflow/internal_run_service_pb.js"
import { ActionRecord, ActionUpdate } from "../../src/domain/Report.js"
import { recordRequest, updateRequest } from "../../src/layers/connect/WriteMessages.js"
import { line, rpcPath } from "../../src/layers/rpc/Wire.js"
import * as Recorder from "../../test/support/Recorder.js"
import { temporaryDirectory } from "../../test/support/servers/Process.js"
import * as Proxy from "../../test/support/servers/Proxy.js"
import { bareDatabase, idleServer, statementServer } from "../load/Limits.js"
import { call, latencies, pathOf, post } from "../load/Unary.js"
import {
  both,
  countRows,
  expectCount,
  freshDatabase,
  type Scenario,
  startRecorder,
  startService,
  type Target,
  timeJobs
} from "../Scenario.js"
import { quantile } from "../Usage.js"
import { records, type Shape, shapes } from "../Workload.js"

const { recordAction, updateActionStatus } = InternalRunService.method
const callers = 64
const unit = "lives/s"

/** Run before the clock starts, so that both services have their connections and their compiled code. */
const warmUp = 1_500

/** Each action's record and updates. */
export const livesOf = (shape: Shape, count: number) =>
  records(shape, count).map((record) => ({
    record,
    updates: (["INITIALIZING", "RUNNING", "SUCCEEDED"] as const).map((phase) => ({
      id: record.id,
      status: { phase, attempts: 1, startedAt: Date.UTC(2026, 0) }
    }))
  }))
type Life = ReturnType<typeof livesOf>[number]

const overConnect = ({ record, updates }: Life) => [
  call(recordAction, recordRequest(record)),
  ...updates.map((update) => call(updateActionStatus, updateRequest(update)))
]

const [encodeRecord, encodeUpdate] = [Schema.encodeSync(ActionRecord), Schema.encodeSync(ActionUpdate)]
const rpcCall = (tag: string, payload: unknown) =>
  post(rpcPath, "application/ndjson", Buffer.from(line({ _tag: "Request", id: "1", tag, payload, headers: [] })))
const overRpc = ({ record, updates }: Life) => [
  rpcCall("record", encodeRecord(record)),
  ...updates.map((update) => rpcCall("update", encodeUpdate(update)))
]

/** Fails unless so many lives have ended as they should. */
export const expectFinished = (databaseUrl: string, count: number) =>
  Effect.flatMap(countRows(databaseUrl, "actions where phase = 5 and attempts = 1 and ended_at is not null"), (found) =>
    expectCount("finished rows", found, count)
  )

const unary = (
  key: string,
  name: string,
  options: {
    target?: Target
    shape?: Shape
    count?: number
    delayMillis?: number
    encode?: typeof overConnect
    peerIdleConnections?: number
  }
): Scenario => ({
  name: key,
  prepare: (lab) =>
    Effect.sync(() => {
      const { count = 24_000, delayMillis, encode = overConnect, shape = shapes.usual, target } = options
      const lives = livesOf(shape, warmUp + lab.sized(count))
      const jobs = lives.map(encode)
      const proxy = Proxy.start(lab.postgres.port, { delayMillis })
      const measure = (subject: "recorder" | "flyte", calls = jobs) =>
        Effect.gen(function* () {
          const database = yield* freshDatabase(lab)
          const service = yield* startService(
            { ...lab, peerIdleConnections: options.peerIdleConnections },
            subject,
            delayMillis ? (yield* proxy).through(database) : database
          )
          const { done, measured } = yield* timeJobs(lab, service, callers, calls)
          yield* expectFinished(database, done)
          return [{ name, unit, target, ...measured }]
        })
      const measures = both(measure)
      if (encode === overRpc) return { recorder: measures.recorder, limit: measure("recorder", lives.map(overConnect)) }
      if (shape !== shapes.usual || options.peerIdleConnections) return measures
      // With the database away, no call can take less than one round trip to it.
      const limit = Effect.gen(function* () {
        const server = yield* idleServer
        const url = delayMillis
          ? (yield* Proxy.start(Number(new URL(server.url).port), { delayMillis })).through(server.url)
          : server.url
        return [{ name, unit, ...(yield* timeJobs(lab, { ...server, url }, callers, jobs)).measured }]
      })
      return { ...measures, limit }
    })
})

const plainWrites = {
  [pathOf(recordAction)]: `insert into actions (project, domain, run_name, name, action_spec)
    values ('p', 'd', 'r', $1::int::text, convert_to(repeat('x', 900), 'UTF8'))`,
  [pathOf(updateActionStatus)]: `update actions set phase = phase + 1, updated_at = now()
    where (project, domain, run_name, name) = ('p', 'd', 'r', ($1::int / 3)::text)`
}

const oneCaller: Scenario = {
  name: "one-caller",
  prepare: (lab) =>
    Effect.sync(() => {
      const calls = livesOf(shapes.usual, warmUp + lab.sized(1_000)).flatMap(overConnect)
      const time = (url: string) =>
        Effect.map(
          Effect.tryPromise(() => latencies(url, calls)),
          (all) => {
            const times = all.slice(warmUp * 4)
            const figure = (kind: string, value: number) => ({
              name: `One caller: median ${kind}`,
              unit: "ms",
              target: 1,
              value
            })
            return [
              figure(
                "record",
                quantile(
                  times.filter((_, index) => index % 4 === 0),
                  0.5
                )
              ),
              figure(
                "update",
                quantile(
                  times.filter((_, index) => index % 4 !== 0),
                  0.5
                )
              )
            ]
          }
        )
      return {
        ...both((subject) =>
          Effect.gen(function* () {
            const database = yield* freshDatabase(lab)
            const figures = yield* time((yield* startService(lab, subject, database)).url)
            return yield* Effect.as(expectFinished(database, calls.length / 4), figures)
          })
        ),
        limit: bareDatabase(lab).pipe(
          Effect.flatMap((database) => statementServer(database, plainWrites)),
          Effect.flatMap(({ url }) => time(url))
        )
      }
    })
}

const embedded: Scenario = {
  name: "embedded",
  prepare: (lab) =>
    Effect.sync(() => {
      const jobs = livesOf(shapes.usual, warmUp + lab.sized(16_000)).map(overConnect)
      const recorder = Effect.gen(function* () {
        const folder = join(yield* temporaryDirectory("bench"), "data")
        const { done, measured } = yield* Effect.scoped(
          Effect.flatMap(startRecorder(lab, ["--data-dir", folder]), (service) => timeJobs(lab, service, callers, jobs))
        )
        const { output } = yield* Recorder.run(["prune", "--data-dir", folder, "--older-than", "1ms", "--json"])
        yield* expectCount("finished rows", (JSON.parse(output) as { actions: number }).actions, done)
        return [{ name: "Lives, 64 callers, embedded database", unit, ...measured }]
      })
      return { recorder }
    })
}

export const lives: ReadonlyArray<Scenario> = [
  unary("unary", "Lives, 64 callers", { target: 2 }),
  unary("unary-tuned", "Lives, 64 callers, Flyte with 100 idle connections", { peerIdleConnections: 100 }),
  unary("distant-tuned", "The same, database 4 ms away", { peerIdleConnections: 100, delayMillis: 2 }),
  unary("unary-large", "Lives, 64 callers: one run, 20 KB specs", {
    target: 2,
    shape: shapes["one run, 20 KB specs"],
    count: 10_000
  }),
  unary("unary-distinct", "Lives, 64 callers: runs of one, every spec new", {
    target: 2,
    shape: shapes["runs of one, every spec new"],
    count: 16_000
  }),
  unary("distant", "Lives, 64 callers, database 4 ms away", { target: 10, delayMillis: 2 }),
  unary("rpc", "Lives, 64 callers, over @effect/rpc; the limit is Connect", {
    encode: overRpc,
    target: { shareOfLimit: 0.8 }
  }),
  oneCaller,
  embedded
]
