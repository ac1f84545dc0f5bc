/** What the demo does to the recorder. Every figure that it prints is read from the running parts. */
import { Array as Arr, Console, Duration, Effect, Metric, Schedule } from "effect"
import { actionKey } from "../../domain/ActionId.js"
import { decodeTaskAction } from "../../domain/TaskAction.js"
import { comparePage } from "../../services/ComparePage.js"
import { rowsHealed } from "../../services/Metrics.js"
import { Watcher } from "../../services/Watcher.js"
import { Faults, loseRow } from "../memory/Faults.js"
import { MemoryCluster } from "../memory/MemoryCluster.js"
import { MemoryTables } from "../memory/MemoryTables.js"
import * as FanOut from "./FanOut.js"

/** The seconds of the run in which the run service is away. */
const outage = { from: 6, to: 12 }

/** How long a heal may take, at any speed. After that the story goes on, and its figures show the damage. */
const patience = "20 seconds"

const until = <R>(isDone: Effect.Effect<boolean, never, R>) =>
  isDone.pipe(
    Effect.repeat({ until: (done) => done, schedule: Schedule.spaced("20 millis") }),
    Effect.timeoutOption(patience),
    Effect.timed,
    Effect.map(([took]) => `${(Duration.toMillis(took) / 1000).toFixed(1)} s`)
  )

const heading = (text: string) => Console.log(`\n${text}`)
const say = (text: string) => Console.log(`   ${text}`)

/** Compares every TaskAction with its row, as the sweep does, and says whether all agree. */
export const compareAll = Effect.gen(function* () {
  const objects = yield* (yield* MemoryCluster).objects
  const compared = yield* comparePage(Arr.getRights(objects.map(decodeTaskAction)))
  const verdicts = Object.entries(Arr.groupBy(compared, ({ verdict }): string => verdict))
  const agreeing = compared.filter(({ verdict }) => verdict === "agrees").length
  const others = verdicts.flatMap(([verdict, all]) => (verdict === "agrees" ? [] : `, ${all.length} ${verdict}`))
  yield* say(
    `${objects.length} TaskActions, ${(yield* MemoryTables).actions.size} rows: ${agreeing} agree${others.join("")}.`
  )
  return agreeing === objects.length
})

/** Plays the run through an outage and a lost row, with `second` for each of its seconds. True if all was healed. */
export const tell = Effect.fnUntraced(function* (second: Duration.Duration) {
  const [cluster, faults, tables, watcher] = yield* Effect.all([MemoryCluster, Faults, MemoryTables, Watcher])
  const playSecond = yield* FanOut.make
  const play = (from: number, to: number) =>
    Effect.forEach(Arr.range(from, to - 1), (at) => Effect.zipRight(playSecond(at), Effect.sleep(second)))
  const caughtUp = until(
    Effect.zipWith(watcher.status, cluster.objects, (now, all) => now.unreported === 0 && now.tracked === all.length)
  )
  const lastSweepAt = Effect.map(watcher.status, ({ lastSweep }) => lastSweep?.finishedAt)

  yield* heading("1. A run fans out, and the watcher records it.")
  yield* play(0, outage.from)
  yield* caughtUp
  yield* compareAll

  yield* heading("2. The run service goes away. The run goes on.")
  yield* faults.inject({ kind: "outage" })
  yield* play(outage.from, outage.to)
  const failed = (yield* faults.calls).filter(({ outcome }) => outcome === "Unavailable")
  yield* say(`${(yield* cluster.objects).length} TaskActions, ${tables.actions.size} rows.`)
  yield* say(
    `${failed.length} calls failed. The watcher holds ${(yield* watcher.status).unreported} unreported actions.`
  )

  yield* heading("3. The run service returns.")
  yield* faults.clear
  const took = yield* caughtUp
  yield* say(`After ${took} the watcher holds ${(yield* watcher.status).unreported}.`)
  yield* compareAll
  yield* play(outage.to, FanOut.lastSecond + 1)
  yield* caughtUp

  // Just after a sweep, so that the row stays lost for a whole interval.
  const sweptAt = yield* lastSweepAt
  yield* until(Effect.map(lastSweepAt, (at) => at !== sweptAt))
  yield* heading(`4. The run has ended. The database loses the row of ${FanOut.earlyTask.name}, and tells nobody.`)
  const healedBefore = yield* Metric.value(rowsHealed)
  yield* loseRow(FanOut.earlyTask)
  yield* compareAll
  const waited = yield* until(Effect.sync(() => tables.actions.has(actionKey(FanOut.earlyTask))))
  yield* caughtUp
  yield* say(
    `Rows healed by the sweep after ${waited}: ${(yield* Metric.value(rowsHealed)).count - healedBefore.count}.`
  )

  yield* heading("5. Every TaskAction is compared with its row.")
  return yield* compareAll
})
