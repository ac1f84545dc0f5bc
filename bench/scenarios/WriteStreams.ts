/** Writes over bidirectional streams, on four connections. */
import { Array as Arr, Effect } from "effect"
import type { ClientHttp2Session } from "node:http2"
import type { DescMethod } from "@bufbuild/protobuf"
import { InternalRunService } from "../../src/domain/idl/flyteidl2/workflow/internal_run_service_pb.js"
import { recordRequest, updateRequest } from "../../src/layers/connect/WriteMessages.js"
import { postgresAlone } from "../load/Limits.js"
import * as Streams from "../load/Streams.js"
import { both, freshDatabase, type Lab, type Scenario, startService, timeWork, type Work } from "../Scenario.js"
import { shapes } from "../Workload.js"
import { expectEvents, nthEvent } from "./Events.js"
import { expectFinished, livesOf } from "./Lives.js"

const { recordActionEventStream, recordActionStream, updateActionStatusStream } = InternalRunService.method

/** The jobs that one connection has under way. */
const window = 256

/** Messages that are sent together. A job's next step is sent when all of them have been answered. */
interface Step {
  readonly method: DescMethod
  readonly messages: number
  readonly bytes: Buffer
}
type Job = ReadonlyArray<Step>

const step = (method: DescMethod, envelopes: ReadonlyArray<Buffer>): Step => ({
  method,
  messages: envelopes.length,
  bytes: Buffer.concat(envelopes)
})

/** Works through the jobs that `take` gives, on one stream of each kind, until that gives none. */
const lane = (connection: ClientHttp2Session, take: () => Job | undefined) =>
  new Promise<void>((resolve, reject) => {
    type Waiting = { readonly job: Job; readonly index: number; unanswered: number }
    const streams = new Map<
      DescMethod,
      { waiting: Array<Waiting>; unsent: Array<Buffer>; write: (bytes: Buffer) => void }
    >()
    let underWay = window

    const open = (method: DescMethod) => {
      const waiting: Array<Waiting> = []
      const onReplies = ({ length }: Array<Buffer>) => {
        for (let reply = 0; reply < length; reply++) {
          const oldest = Arr.unsafeGet(waiting, 0)
          if (--oldest.unanswered > 0) continue
          waiting.shift()
          advance(oldest.job, oldest.index + 1)
        }
        flush()
      }
      const stream = Streams.open(connection, method, onReplies, reject)
      return { waiting, unsent: [], write: (bytes: Buffer) => void stream.write(bytes) }
    }

    const advance = (job: Job | undefined, index: number): void => {
      if (job === undefined) return void (--underWay === 0 && resolve())
      const next = job[index]
      if (next === undefined) return advance(take(), 0)
      const stream = streams.get(next.method) ?? open(next.method)
      streams.set(next.method, stream)
      stream.waiting.push({ job, index, unanswered: next.messages })
      stream.unsent.push(next.bytes)
    }

    const flush = () =>
      streams.forEach(({ unsent, write }) => unsent.length > 0 && write(Buffer.concat(unsent.splice(0))))

    for (let started = 0; started < window; started++) advance(take(), 0)
    flush()
  })

const overStreams =
  (connections: ReadonlyArray<ClientHttp2Session>): Work<Job> =>
  async (jobs, millis) => {
    const deadline = performance.now() + millis
    let started = 0
    const take = () => (started < jobs.length && performance.now() < deadline ? jobs[started++] : undefined)
    await Promise.all(connections.map((connection) => lane(connection, take)))
    return started
  }

const measures = (
  lab: Lab,
  figure: { readonly name: string; readonly unit: string; readonly target: number },
  jobs: ReadonlyArray<Job>,
  check: (databaseUrl: string, done: number) => Effect.Effect<void, unknown>
) =>
  both((subject) =>
    Effect.gen(function* () {
      const database = yield* freshDatabase(lab)
      const { pid, url } = yield* startService(lab, subject, database)
      const connections = yield* Effect.replicateEffect(Streams.session(url), 4)
      const { done, measured } = yield* timeWork(lab, pid, overStreams(connections), jobs)
      yield* check(database, done)
      return [{ ...figure, ...measured }]
    })
  )

const lifeInSql = [
  `insert into actions (project, domain, run_name, name, action_spec)
   select 'p', 'd', 'r' || $1::int, 'n' || n, convert_to(repeat('x', 900), 'UTF8') from generate_series($1::int, $2::int) n`,
  ...[3, 4, 5].map(
    (phase) => `update actions set phase = ${phase}, updated_at = now()
      where (project, domain, run_name) = ('p', 'd', 'r' || $1::int) and $2::int > 0`
  )
]

const lives = (key: string, name: string, updatesTogether: number): Scenario => ({
  name: key,
  prepare: (lab) =>
    Effect.sync(() => {
      const figure = { name, unit: "lives/s", target: 10 }
      const jobs = livesOf(shapes.usual, lab.sized(80_000)).map(({ record, updates }) => {
        const envelopes = updates.map((update, nonce) =>
          Streams.envelope(updateActionStatusStream, { request: updateRequest(update), nonce: BigInt(nonce) })
        )
        return [
          step(recordActionStream, [Streams.envelope(recordActionStream, { request: recordRequest(record) })]),
          ...Arr.chunksOf(envelopes, updatesTogether).map((chunk) => step(updateActionStatusStream, chunk))
        ]
      })
      return {
        ...measures(lab, figure, jobs, expectFinished),
        limit: Effect.map(postgresAlone(lab, jobs.length, 200, lifeInSql), (value) => [{ ...figure, value }])
      }
    })
})

const events: Scenario = {
  name: "streams-events",
  prepare: (lab) =>
    Effect.sync(() => {
      const jobs = Arr.makeBy(lab.sized(240_000), (index) => [
        step(recordActionEventStream, [
          Streams.envelope(recordActionEventStream, { request: { event: nthEvent(index) }, nonce: BigInt(index) })
        ])
      ])
      return measures(lab, { name: "Events over 4 streams", unit: "events/s", target: 10 }, jobs, expectEvents)
    })
}

export const writeStreams: ReadonlyArray<Scenario> = [
  lives("streams", "Lives over 4 streams of each kind", 3),
  lives("streams-stepwise", "The same, each update after the last one's reply", 1),
  events
]
