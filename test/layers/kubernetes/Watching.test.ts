import { expect, it } from "@effect/vitest"
import { Array as Arr, Duration, Effect } from "effect"
import { taskAction } from "../../../src/layers/memory/TaskActionBuilder.js"
import * as MockApiServer from "../../support/MockApiServer.js"
import { actionId, taskRecord } from "../../support/Records.js"
import { until, watchingServer } from "../../support/WatchingServer.js"

const { line, reply, reset, silence, status } = MockApiServer

const setUp = Effect.gen(function* () {
  const mock = yield* MockApiServer.start
  const recorder = yield* watchingServer({ namespace: "flyte", kubeconfig: mock.kubeconfig })
  return {
    ...recorder,
    mock,
    finish: (name, options = {}) => mock.controls.apply(taskAction({ name, phase: "SUCCEEDED" }), options),
    recorded: (name) => until(recorder.rows, (rows) => expect(rows[name]).toBe("SUCCEEDED")),
    watching: until(Effect.sync(mock.openWatches), (open) => expect(open).toBe(1))
  }
})

it.scopedLive("a silent watch shows as staleness and is replaced, and what it missed is stored", () =>
  Effect.gen(function* () {
    const { finish, mock, recorded, start, watching } = yield* setUp
    yield* mock.next("watch", silence)
    const watcher = yield* start
    yield* Effect.zipRight(watching, finish("missed"))
    yield* until(watcher.status, ({ stalenessMs }) => expect(stalenessMs).toBeGreaterThan(1_000))
    yield* recorded("missed")
    yield* until(watcher.status, ({ stalenessMs }) => expect(stalenessMs).toBeLessThan(1_000))
    expect(mock.calls("list")).toHaveLength(1)
  })
)

it.scopedLive("twenty resets leave one watch, after paced retries, and lose nothing", () =>
  Effect.gen(function* () {
    const { finish, mock, rows, start, watching } = yield* setUp
    yield* Effect.zipRight(start, watching)
    const [lasted] = yield* Effect.forEach(Arr.range(1, 20), (index) =>
      Effect.all([mock.resetWatches, mock.next("watch", reset), finish(`n${index}`), Effect.sleep(100)])
    ).pipe(Effect.timed)
    expect(mock.calls("watch").length).toBeLessThan(5 + Duration.toSeconds(lasted))
    yield* mock.clearScripts
    yield* until(rows, (stored) => expect(Object.values(stored)).toEqual(Arr.replicate("SUCCEEDED", 20)))
    yield* watching
  })
)

it.scopedLive.each([
  { how: "HTTP 410", script: reply(410) },
  { how: "an error event", script: (response) => response.end(line("ERROR", status(410))) }
])("a closed watch resumes; a version that expires with $how lists again, and no write is repeated", ({ script }) =>
  Effect.gen(function* () {
    const { finish, mock, recorded, start, watching, writes } = yield* setUp
    yield* Effect.zipRight(start, watching)
    const { metadata } = yield* finish("first")
    yield* Effect.all([recorded("first"), mock.controls.disconnect, finish("second"), recorded("second")])
    expect(mock.calls("watch").at(-1).query.resourceVersion).toBe(metadata.resourceVersion)
    expect(mock.calls("list")).toHaveLength(1)

    yield* Effect.all([finish("unheard", { silently: true }), mock.next("watch", script), mock.controls.disconnect])
    yield* recorded("unheard")
    expect(mock.calls("list")).toHaveLength(2)
    expect((yield* writes).map(({ id }) => id.name)).toEqual(["first", "second", "unheard"])
  })
)

it.scopedLive("a start survives an expired page token, and closes nothing on the partial list", () =>
  Effect.gen(function* () {
    const { finish, mock, rows, runs, start } = yield* setUp
    yield* Effect.forEach(Arr.range(1, 2_200), (index) => finish(`n${index}`))
    const origin = { source: "memory", name: "run1-vanished", uid: "gone" }
    yield* runs.record(taskRecord(actionId("vanished"), { status: { phase: "RUNNING" }, origin }))
    yield* mock.next(({ query }) => query.continue?.endsWith(":1000") === true, reply(410))
    const watcher = yield* start

    yield* until(watcher.status, ({ lastSweep }) => expect(lastSweep).toMatchObject({ examined: 2_200, vanished: 1 }))
    yield* until(rows, (stored) => expect(Object.keys(stored)).toHaveLength(2_201))
    const reads = mock.calls().filter(({ verb }) => verb === "list" || verb === "get")
    expect(reads.map(({ verb }) => verb)).toEqual([...Arr.replicate("list", 3 + 5), "get"])
  })
)

it.scopedLive("a token that is refused before its file rotates is read again, and nothing is lost", () =>
  Effect.gen(function* () {
    const { finish, mock, recorded, start, watching } = yield* setUp
    yield* Effect.all([start, watching, mock.acceptToken("second"), mock.resetWatches, finish("meanwhile")])
    yield* until(
      Effect.sync(() => mock.calls("watch").length),
      (count) => expect(count).toBeGreaterThan(2)
    )
    yield* Effect.zipRight(mock.writeToken("second"), recorded("meanwhile"))
    expect(mock.calls().at(-1).token).toBe("second")
  })
)
