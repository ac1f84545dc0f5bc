import { Array as Arr, Effect, Fiber, Random, Schedule } from "effect"
import * as Recorder from "../support/Recorder.js"
import { query } from "../support/servers/Postgres.js"
import { eventually } from "../support/servers/Process.js"
import { type Acknowledged, keepWriting, streamsOf } from "./Callers.js"
import * as Checks from "./Checks.js"
import * as Executor from "./Executor.js"
import { type Fault, faults } from "./Faults.js"
import { planRuns } from "./Plan.js"
import * as World from "./World.js"

/** Every kind of fault comes once for so many actions. */
const actionsPerRound = 25_000

/** The promise: 10 s, and the time to write the backlog, here at a rate far below the measured one. */
const allowance = { seconds: 10, rowsPerSecond: 1_000 }

/** After this long, what has not come is taken to be lost. */
const patience = "90 seconds"

/** How long the rows took, from the end of a fault, to show all that had happened by then. */
export interface Recovery {
  readonly fault: string
  readonly backlog: number
  readonly seconds: number
  readonly allowedSeconds: number
}

const planWaves = (actions: number) =>
  Effect.gen(function* () {
    const rounds = yield* Effect.replicateEffect(Random.shuffle(faults), Math.ceil(actions / actionsPerRound))
    const order = rounds.flatMap((round) => [...round])
    return yield* Effect.forEach(order, (fault, index) =>
      Effect.all({
        fault: Effect.succeed(fault),
        victim: Random.nextIntBetween(0, 2),
        strikesAfterMillis: Random.nextIntBetween(500, 2_000),
        runs: planRuns(`w${index}`, Math.floor((actions + index) / order.length))
      })
    )
  })

/** Gives the functions that compare the rows with the truth as it is at the moment of the call. */
const makeTracker = (world: World.World, executor: Executor.Executor) => {
  const blind: Array<Executor.Interval> = []

  /** Waits until the rows have reached the present truth, and gives how many had not at first. */
  const catchUp = Effect.suspend(() => {
    const awaited = new Map([...executor.unconfirmed].map((truth) => [truth, truth.state]))
    let backlog: number | undefined
    return Effect.gen(function* () {
      const rows = yield* Checks.readRows(world.postgres.url, [...awaited.keys()])
      for (const [truth, state] of awaited) {
        if (!Checks.hasReached(rows.get(truth.key), truth, state, blind)) continue
        awaited.delete(truth)
        if (truth.state === state) executor.unconfirmed.delete(truth)
      }
      backlog ??= awaited.size
      if (awaited.size === 0) return backlog
      const [truth] = awaited.keys()
      const example = JSON.stringify({ truth, row: rows.get(truth.key), blind })
      return yield* Effect.fail(new Error(`${awaited.size} rows did not catch up, such as ${example}`))
    }).pipe(Effect.retry(Schedule.spaced("200 millis").pipe(Schedule.upTo(patience))))
  })

  const survive = (fault: Fault, victim: World.Replica, keptKey: string) =>
    Effect.gen(function* () {
      const stretch = { from: Date.now(), until: Infinity }
      if (fault.blinds) yield* Effect.tap(catchUp, () => blind.push(stretch))
      yield* fault.run(world, victim)
      const mendedAt = Date.now()
      const watching = world.replicas.map((replica) =>
        Effect.map(World.untilWatching(replica, mendedAt), () => (stretch.until = Math.min(stretch.until, Date.now())))
      )
      const measure = Effect.map(catchUp, (backlog): Recovery => {
        const allowedSeconds = allowance.seconds + backlog / allowance.rowsPerSecond
        return { fault: fault.name, backlog, seconds: (Date.now() - mendedAt) / 1000, allowedSeconds }
      })
      const [recovery] = yield* Effect.all([measure, executor.stir(keptKey), ...watching], { concurrency: "unbounded" })
      return recovery
    })

  return { blind, catchUp, survive }
}

/** Runs actions through faults. The seed fixes the work, the faults and their order; real time decides the rest. */
export const run = (options: {
  readonly actions: number
  readonly seed: number
  readonly onRecovery: (recovery: Recovery) => Effect.Effect<void>
}) =>
  Effect.gen(function* () {
    const waves = yield* Effect.withRandom(planWaves(options.actions), Random.make(options.seed))
    const world = yield* World.start
    const { apiServer, namespace, postgres, replicas } = world
    const executor = yield* Executor.make(world)
    const { blind, catchUp, survive } = makeTracker(world, executor)
    const acknowledged: Acknowledged = { records: [], updates: [], events: [] }
    const callers = yield* Effect.forkAll(replicas.map((replica) => keepWriting(replica, acknowledged)))
    const collector = yield* Effect.forkScoped(Effect.repeat(executor.collectGarbage, Schedule.spaced("500 millis")))
    const streams = new Map<string, Fiber.Fiber<boolean>>()

    const recoveries = yield* Effect.forEach(waves, ({ fault, runs, strikesAfterMillis, victim }) =>
      Effect.gen(function* () {
        for (const [index, replica] of replicas.entries()) {
          for (const [name, stream] of Object.entries(streamsOf(replica, runs[index] ?? runs[0]))) {
            streams.set(`${name} on replica ${index}`, yield* Effect.forkScoped(stream))
          }
        }
        const strike = Effect.delay(survive(fault, replicas[victim], `${runs[0].run}-a0`), strikesAfterMillis)
        return yield* Effect.zipRight(executor.execute(runs), Effect.tap(strike, options.onRecovery), {
          concurrent: true
        })
      })
    )
    yield* Effect.zipRight(Fiber.interrupt(callers), catchUp)

    const truths = [...executor.truths.values()]
    const allHaveReceipts = () => truths.every(({ deletion, receiptSeenAt }) => deletion ?? receiptSeenAt)
    yield* Effect.ignore(eventually(Effect.filterOrFail(executor.noteKeptReceipts, allHaveReceipts), patience))
    yield* Fiber.interrupt(collector)
    const stuckStreams = yield* Effect.filter(
      streams,
      ([, fiber]) => Effect.orElseSucceed(Effect.timeout(Fiber.join(fiber), patience), () => false),
      { concurrency: "unbounded", negate: true }
    )
    const rows = yield* Checks.readRows(postgres.url, truths)
    const lostWrites = yield* Checks.lostWrites(postgres.url, acknowledged)
    // The audit would rightly report these as open rows that have no TaskAction.
    yield* query(postgres.url, "delete from actions where run_name like 'caller%' and ended_at is null")
    const cluster = ["--namespace", namespace, "--kubeconfig", apiServer.kubeconfig]
    const audit = yield* Recorder.run(["audit", "--database-url", postgres.url, ...cluster])
    const deadlocks = yield* world.deadlocks

    return {
      recoveries,
      counts: {
        actions: truths.length,
        aborted: truths.filter(({ deletion }) => deletion).length,
        "aborted unseen, and closed as presumed": [...rows.values()].filter((row) => row["presumed"]).length,
        "created and aborted unseen, with no row": truths.filter(
          (truth) => !rows.has(truth.key) && Checks.isUncovered(truth, blind)
        ).length,
        receipts: truths.filter(({ receiptSeenAt }) => receiptSeenAt).length,
        "writes acknowledged over Connect": Arr.flatten(Object.values(acknowledged)).length,
        streams: streams.size
      },
      violations: [
        ...truths.flatMap((truth) =>
          Checks.differences(rows.get(truth.key), truth, blind).map((difference) => `${truth.key}: ${difference}`)
        ),
        ...(yield* Checks.brokenEnds(postgres.url, truths)),
        ...lostWrites,
        ...stuckStreams.map(([name]) => `${name} did not reach the final state`),
        ...(deadlocks === 0 ? [] : [`Postgres found ${deadlocks} deadlocks`]),
        ...(audit.code === 0 ? [] : [`audit ended with ${audit.code}: ${audit.output}`])
      ]
    }
  }).pipe(Effect.scoped)

/** A recovery as one line. */
export const describeRecovery = ({ allowedSeconds, backlog, fault, seconds }: Recovery) =>
  `${fault.padEnd(36)} ${`${backlog}`.padStart(5)} rows behind, caught up in ${seconds.toFixed(1).padStart(4)} s` +
  (seconds > allowedSeconds ? `, past the ${allowedSeconds.toFixed(1)} s allowed` : "")
