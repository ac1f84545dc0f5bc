import { Data, Effect, type Scope } from "effect"
import * as Recorder from "../test/support/Recorder.js"
import type { ApiServer } from "../test/support/servers/ApiServer.js"
import * as Postgres from "../test/support/servers/Postgres.js"
import { runJobs } from "./load/Unary.js"
import * as Flyte from "./peer/Flyte.js"
import { cpuMicros, familyCpuMicros } from "./Usage.js"

/** Who is measured. `limit` is the same work with the service taken out. */
export type Subject = "recorder" | "flyte" | "limit"

/** The servers of one benchmark run, and its settings. */
export interface Lab {
  readonly postgres: Postgres.Postgres
  readonly api: ApiServer
  /** The path of Flyte's binary. */
  readonly peer: string | undefined
  /** Flyte's idle connections, if not its default. */
  readonly peerIdleConnections?: number
  /** A size, times `--scale`. */
  readonly sized: (count: number) => number
  /** Node's flags for the recorder, such as `--cpu-prof`. */
  readonly nodeArgs: ReadonlyArray<string>
}

/** How many times better than Flyte a figure should be, what share of its limit it should reach, or its highest value. */
export type Target = number | { readonly shareOfLimit: number } | { readonly atMost: number }

/** One measured figure. */
export interface Figure {
  readonly name: string
  readonly unit: string
  readonly value: number
  readonly target?: Target | undefined
  /** Microseconds of CPU for each unit of work: the service's, Postgres's and the load generator's. */
  readonly cpu?: Readonly<Record<"service" | "database" | "generator", number>> | undefined
}

/** One run by one subject. */
export type Measure = Effect.Effect<ReadonlyArray<Figure>, unknown, Scope.Scope>

/** A piece of work. Its effect prepares what all runs share, and gives each subject's measurement. */
export interface Scenario {
  readonly name: string
  readonly prepare: (lab: Lab) => Effect.Effect<Partial<Record<Subject, Measure>>, unknown, Scope.Scope>
}

/** The measurements of the two services, which do the same work. */
export const both = (measure: (subject: "recorder" | "flyte") => Measure) => ({
  recorder: measure("recorder"),
  flyte: measure("flyte")
})

/** A run left rows or replies other than those that its work should give, so its figures are void. */
export class WrongResult extends Data.TaggedError("WrongResult")<{ readonly message: string }> {}

/** Fails unless a count is as expected. */
export const expectCount = (what: string, found: number, expected: number) =>
  found === expected ? Effect.void : new WrongResult({ message: `${what}: found ${found}, expected ${expected}` })

/** Counts the rows of a `from` clause. */
export const countRows = (databaseUrl: string, from: string) =>
  Effect.map(Postgres.query(databaseUrl, `select count(*)::int from ${from}`), ([row]) => Number(row?.count))

/** An empty database. Its pages are flushed when it is dropped, so that the next run does not pay for them. */
export const freshDatabase = ({ postgres }: Lab) =>
  Effect.acquireRelease(postgres.createDatabase, (url) =>
    Effect.orDie(Effect.zipRight(Postgres.dropDatabase(url), Postgres.query(postgres.url, "checkpoint")))
  )

/** Starts a service on a database. With `watching`, the recorder also watches that namespace, as Flyte always does. */
export const startService = (
  lab: Lab,
  subject: "recorder" | "flyte",
  databaseUrl: string,
  watching?: { readonly namespace: string; readonly flags?: ReadonlyArray<string> }
): Effect.Effect<{ readonly url: string; readonly pid: number }, unknown, Scope.Scope> => {
  const { kubeconfig } = lab.api
  if (subject === "flyte") {
    return Flyte.start({
      binary: lab.peer ?? "",
      idleConnections: lab.peerIdleConnections,
      databaseUrl,
      kubeconfig,
      namespace: watching?.namespace ?? "default"
    })
  }
  const watch = watching
    ? ["--namespace", watching.namespace, "--kubeconfig", kubeconfig, ...(watching.flags ?? [])]
    : []
  return startRecorder(lab, ["--database-url", databaseUrl, ...watch])
}

/** Starts `serve`, logging warnings only, as the peer does. */
export const startRecorder = ({ nodeArgs }: Lab, flags: ReadonlyArray<string>) =>
  Recorder.start(["serve", ...flags], { nodeArgs, env: { FLYTE_RECORDER_LOG_LEVEL: "warn" } }).pipe(
    Effect.flatMap(({ pid, url }) => Effect.map(pid, (pid) => ({ pid, url })))
  )

/** Starts a clock. Given the units of work done, it gives their rate and their CPU. `pid` is the service's, if it runs yet. */
export const startClock = ({ postgres }: Lab, pid?: number) =>
  Effect.map(postgres.pid, (postmaster) => {
    const [database, generator] = [familyCpuMicros(postmaster), cpuMicros(process.pid)]
    const [started, service] = [performance.now(), pid === undefined ? 0 : cpuMicros(pid)]
    return (count: number, servicePid: number) => ({
      value: (count * 1000) / (performance.now() - started),
      cpu: {
        service: (cpuMicros(servicePid) - service) / count,
        database: (familyCpuMicros(postmaster) - database) / count,
        generator: (cpuMicros(process.pid) - generator) / count
      }
    })
  })

/** Times work against the service with this process id. The work says how many units it did. */
export const rate = (lab: Lab, pid: number, work: () => Promise<number>) =>
  Effect.zipWith(startClock(lab, pid), Effect.tryPromise({ try: work, catch: (error) => error }), (stop, count) =>
    stop(count, pid)
  )

/** Starts as many of the jobs as it can in this time, and says how many those were once they are done. */
export type Work<Job> = (jobs: ReadonlyArray<Job>, millis: number) => Promise<number>

/**
 * Works through jobs of `units` each: up to a quarter of them, or 2 s, to warm up, and then the rest, or 4 s, on the
 * clock. Gives the figures, and the units done in all.
 */
export const timeWork = <Job>(lab: Lab, pid: number, work: Work<Job>, jobs: ReadonlyArray<Job>, units = 1) =>
  Effect.gen(function* () {
    let done = yield* Effect.tryPromise(() => work(jobs.slice(0, jobs.length / 4), 2_000))
    const measured = yield* rate(lab, pid, async () => {
      const count = await work(jobs.slice(done), 4_000)
      done += count
      return count * units
    })
    return { measured, done: done * units }
  })

/** `timeWork` for unary calls, from so many callers. */
export const timeJobs = (
  lab: Lab,
  { pid, url }: { readonly pid: number; readonly url: string },
  callers: number,
  jobs: ReadonlyArray<ReadonlyArray<Buffer>>,
  units = 1
) => timeWork(lab, pid, (part, millis) => runJobs(url, callers, part, millis), jobs, units)
