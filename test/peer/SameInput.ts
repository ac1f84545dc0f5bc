/** Both programs get the same input, and what they store and answer is compared. */
import { Effect } from "effect"
import { conditionAction, taskAction } from "../../src/layers/memory/TaskActionBuilder.js"
import { query } from "../support/servers/Postgres.js"
import { eventually } from "../support/servers/Process.js"
import { differences, expectOnly, tables } from "./Compare.js"
import * as Expected from "./Expected.js"
import { askAll } from "./Reads.js"
import { countRows, soon, type World } from "./World.js"
import { sendAll } from "./Writes.js"

/** The same writes, each to a database of its own. */
export const writes = (world: World) =>
  Effect.gen(function* () {
    const outcome = (start: World["flyte"] | World["serve"]) =>
      Effect.gen(function* () {
        const database = yield* world.postgres.createDatabase
        const { url } = yield* start(database)
        return { ...(yield* sendAll(url)), ...(yield* tables(database)) }
      })
    yield* expectOnly(Expected.writes, differences(yield* outcome(world.flyte), yield* outcome(world.serve)))
  })

/** The same reads of the same rows: first of rows that Flyte wrote, then of ours. The writer makes the database. */
export const reads = (world: World) =>
  Effect.gen(function* () {
    const compare = (writer: "flyte" | "serve", other: "flyte" | "serve") =>
      Effect.gen(function* () {
        const database = yield* world.postgres.createDatabase
        const { url } = yield* world[writer](database)
        yield* sendAll(url)
        // Flyte stores the record that has no id, and that run would be in every list.
        yield* query(database, "delete from actions where name = ''")
        const urls = { [writer]: url, [other]: (yield* world[other](database)).url }
        return differences(yield* askAll(urls.flyte), yield* askAll(urls.serve))
      }).pipe(Effect.scoped)
    const found = [...(yield* compare("flyte", "serve")), ...(yield* compare("serve", "flyte"))]
    yield* expectOnly(Expected.reads, [...new Set(found)])
  })

/** The same TaskActions, seen by both watchers, each with a database of its own. */
export const taskActions = (world: World) =>
  Effect.gen(function* () {
    const [theirs, ours] = [yield* world.postgres.createDatabase, yield* world.postgres.createDatabase]
    yield* Effect.all([world.flyte(theirs), world.serve(ours, world.cluster)])
    const endedAt = Date.UTC(2100, 0)
    const task = (name: string, phase?, rest: object = {}) =>
      taskAction({ name, phase, parent: name === "a0" ? undefined : "a0", endedAt, ...rest })
    const condition = (name: string, rest: object = {}) => conditionAction({ name, endedAt, ...rest })
    const create = (...manifests) => world.taskActions.createAll(manifests)
    const bothHave = (count: number, where: string) =>
      Effect.forEach([theirs, ours], (database) => soon(`rows with ${where}`, countRows(database, where), count))
    const change = ({ metadata, status }) => world.taskActions.setStatus(metadata.name, status)

    yield* create(task("a0", "RUNNING", { attempts: 2, cacheStatus: 1, labels: { team: "ml" } }))
    yield* bothHave(1, "attempts = 2")
    yield* create(
      task("new"),
      ...["success", "failure", "retry", "deleted", "reopened"].map((name) => task(name, "RUNNING", { group: "g" })),
      task("starting", "INITIALIZING"),
      ...["paused", "signalled", "timeout"].map((name) => condition(name))
    )
    yield* bothHave(10, "phase > 1")
    const changes = [
      task("success", "SUCCEEDED", { cacheStatus: 2 }),
      task("failure", "FAILED", { error: "out of memory" }),
      task("reopened", "FAILED"),
      task("retry", "QUEUED", { attempts: 2 }),
      condition("signalled", { signal: true, signalledBy: "u1" }),
      condition("timeout", { phase: "TIMED_OUT" })
    ]
    yield* Effect.all([...changes.map(change), world.taskActions.delete("run1-deleted")])
    yield* bothHave(6, "ended_at is not null")
    yield* create(task("late", "QUEUED", { parent: "reopened" }))
    yield* bothHave(1, "name = 'late'")
    const compared = Effect.zipWith(tables(theirs), tables(ours), differences)
    yield* eventually(
      Effect.flatMap(compared, (found) => expectOnly(Expected.taskActions, found)),
      "10 seconds"
    )
  })
