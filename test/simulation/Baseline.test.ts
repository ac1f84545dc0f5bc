import { expect, it } from "@effect/vitest"
import { Array as Arr, Effect, Fiber, Stream, Supervisor } from "effect"
import { MemoryTables } from "../../src/layers/memory/MemoryTables.js"
import { RunQueries } from "../../src/services/RunQueries.js"
import { actionId } from "../support/Records.js"
import { pass, scenario } from "../support/Watching.js"

const rounds = 6
const children = Arr.makeBy(100, (index) => `n${index}`)

/** Finds every Map and Set that an effect adds to, so that no private state of any service escapes the count. */
const collectionsUsedBy = <E, R>(effect: Effect.Effect<unknown, E, R>) =>
  Effect.suspend(() => {
    const used = new Set<{ readonly size: number }>()
    const [{ set }, { add }] = [Map.prototype, Set.prototype]
    Map.prototype.set = function (key, value) {
      return (add.call(used, this), set.call(this, key, value))
    }
    Set.prototype.add = function (value) {
      return (add.call(used, this), add.call(this, value))
    }
    const restore = Effect.sync(() => void ([Map.prototype.set, Set.prototype.add] = [set, add]))
    return Effect.as(Effect.ensuring(effect, restore), used)
  })

it.effect("fibers and per-key state return to their baseline after each round of actions and dropped streams", () =>
  Effect.flatMap(Supervisor.track, (supervisor) =>
    scenario(function* ({ apply, cluster, faults, start }) {
      const [queries, tables] = [yield* RunQueries, yield* MemoryTables]
      const watcher = yield* start({ receipt: "own", sweepInterval: "2 seconds" })
      const fibers = Effect.map(supervisor.value, ({ length }) => length)

      const round = (run: string) =>
        Effect.gen(function* () {
          const idle = yield* fibers
          yield* faults.inject({ kind: "rejection", times: 10, when: ({ id }) => id !== undefined })
          yield* Effect.forEach(["a0", ...children], (name) => apply(name, "RUNNING", { run }))
          yield* pass("1 second")
          const root = actionId("a0", run)
          const streams = [queries.watchRun(root), queries.watchActions(root), queries.watchRuns(), queries.changes]
          const readers = yield* Effect.forEach(
            [...streams, ...children.map((name) => queries.watch(actionId(name, run)))],
            (stream) => Effect.fork(Stream.runDrain(stream as Stream.Stream<unknown, unknown>))
          )
          yield* Effect.forEach(children.slice(50), (name) => apply(name, "SUCCEEDED", { run }))
          yield* pass()
          expect(yield* fibers).toBeGreaterThan(idle + 50)
          yield* Fiber.interruptAll(readers)
          yield* Effect.forEach(["a0", ...children], (name, index) =>
            cluster.remove(`${run}-${name}`, { silently: index % 2 === 0 })
          )
          yield* pass("2 seconds")
          expect([...tables.actions.values()].filter(({ status }) => status.endedAt).length).toBe(children.length + 1)
          // The tables are the one thing that should grow. The next sweep drops their notes of origins.
          tables.actions.clear()
          yield* pass("2 seconds")
        })

      const collections = yield* collectionsUsedBy(round("first"))
      const measure = Effect.all({
        fibers,
        keys: Effect.sync(() => [...collections].reduce((sum, { size }) => sum + size, 0)),
        tracked: Effect.map(watcher.status, ({ tracked }) => tracked)
      })
      yield* round("second")
      const baseline = yield* measure
      for (const index of Arr.range(1, rounds)) {
        yield* round(`run${index}`)
        expect(yield* measure).toEqual({ ...baseline, tracked: 0 })
      }

      // The count does see the services' state: these actions show in more than the cluster and the table.
      yield* Effect.forEach(children, (name) => apply(name, "RUNNING"))
      yield* pass()
      expect((yield* measure).keys).toBeGreaterThan(baseline.keys + 3 * children.length)
    })().pipe(Effect.supervised(supervisor))
  )
)
