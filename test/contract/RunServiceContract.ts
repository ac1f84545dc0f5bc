import { create, fromBinary, toBinary } from "@bufbuild/protobuf"
import { WireType } from "@bufbuild/protobuf/wire"
import { expect, layer } from "@effect/vitest"
import { Chunk, Deferred, Effect, Fiber, type Layer, Stream } from "effect"
import { userIdentity } from "../../src/domain/Identifiers.js"
import { LiteralSchema } from "../../src/domain/idl/flyteidl2/core/literals_pb.js"
import { TaskSpecSchema } from "../../src/domain/idl/flyteidl2/task/task_definition_pb.js"
import {
  ConditionActionSchema,
  TaskActionSchema,
  TraceActionSchema
} from "../../src/domain/idl/flyteidl2/workflow/run_definition_pb.js"
import { Limits } from "../../src/domain/Limits.js"
import { phaseNumber } from "../../src/domain/Phase.js"
import { vanishedStatus } from "../../src/domain/TaskAction.js"
import { timestampOf } from "../../src/domain/Time.js"
import { RunService } from "../../src/services/RunService.js"
import { actionEvent, epoch, freshRoot, taskRecord } from "../support/Records.js"

const withRoot = (test) => () => Effect.flatMap(RunService, (runs) => Effect.gen(() => test(runs, freshRoot())))

/** What every RunService promises, in process or over the wire, on any repository. */
export const runServiceContract = (name: string, service: Layer.Layer<RunService, unknown>) =>
  layer(service, { excludeTestServices: true, timeout: 60_000 })(`RunService contract: ${name}`, (it) => {
    const test = (title, body) => it.effect(title, withRoot(body))

    test("a record without a status gives a whole QUEUED row", function* (runs, id) {
      yield* runs.record(taskRecord(id, { group: "g", subject: "ada" }))
      const details = yield* runs.get(id)
      expect(details).toMatchObject({ id, kind: "task", phase: "QUEUED", attempts: 1, group: "g", shortName: "main" })
      expect(details.task).toMatchObject({ name: "example.main", version: "v1" })
      expect(details.spec.value.taskTemplate.type).toBe("python")
      expect(details.executedBy).toEqual(userIdentity("ada"))
      expect((yield* runs.getRun(id)).id).toEqual(id)
    })

    test("a record carries its status, with the reported times", function* (runs, id) {
      const status = {
        phase: "SUCCEEDED",
        attempts: 2,
        cacheStatus: 3,
        startedAt: epoch + 0.125,
        endedAt: epoch + 1500.125
      }
      yield* runs.record(taskRecord(id, { status }))
      expect(yield* runs.get(id)).toMatchObject({ ...status, durationMs: 1500 })
    })

    test("a repeated record keeps the first definition and applies only a newer status", function* (runs, id) {
      yield* runs.record(taskRecord(id, { status: { phase: "RUNNING" } }))
      yield* runs.record(taskRecord(id, { status: { phase: "QUEUED" } }, "other.task"))
      expect(yield* runs.get(id)).toMatchObject({ phase: "RUNNING", functionName: "example.main" })
      yield* runs.record(taskRecord(id, { status: { phase: "SUCCEEDED" } }))
      expect((yield* runs.get(id)).phase).toBe("SUCCEEDED")
    })

    test("an update of a missing row is ActionNotFound, and stores nothing", function* (runs, id) {
      const error = yield* Effect.flip(runs.update({ id, status: { phase: "SUCCEEDED" } }))
      expect(error).toMatchObject({ _tag: "ActionNotFound", id })
      expect((yield* Effect.flip(runs.get(id)))._tag).toBe("ActionNotFound")
      expect(yield* runs.check([id])).toEqual([undefined])
    })

    test("a backward update and a late abort are no-ops that succeed", function* (runs, id) {
      yield* runs.record(taskRecord(id, { status: { phase: "SUCCEEDED", startedAt: epoch, endedAt: epoch + 5000 } }))
      const before = yield* runs.get(id)
      yield* runs.update({ id, status: { phase: "RUNNING", attempts: 2 } })
      yield* runs.update({ id, status: { phase: "ABORTED", endedAt: epoch + 9000, abortReason: "late" } })
      expect(yield* runs.get(id)).toEqual(before)
    })

    test("a retry reopens a failed row, and both attempts stay readable in any order", function* (runs, root) {
      const error = { message: "out of memory", kind: "SYSTEM" }
      const reports = [
        { phase: "FAILED", attempts: 1, error },
        { phase: "RUNNING", attempts: 2 },
        { phase: "SUCCEEDED", attempts: 2 }
      ]
      for (const order of ["012", "021", "102", "120", "201", "210"]) {
        const id = { ...root, name: `n${order}` }
        yield* runs.record(taskRecord(id))
        for (const index of order + order) yield* runs.update({ id, status: reports[index] })
        const details = yield* runs.get(id)
        expect(details).toMatchObject({ phase: "SUCCEEDED", attempts: 2 })
        expect(details.history.map(({ attempt, errorInfo, phase }) => [attempt, phase, errorInfo?.message])).toEqual([
          [1, phaseNumber("FAILED"), "out of memory"],
          [2, phaseNumber("SUCCEEDED"), undefined]
        ])
      }
    })

    test("of attempts that have no events, only the first has a start", function* (runs, id) {
      yield* runs.record(
        taskRecord(id, { status: { phase: "SUCCEEDED", attempts: 2, startedAt: epoch, endedAt: epoch + 9000 } })
      )
      expect((yield* runs.get(id)).history.map(({ endTime, startTime }) => [startTime, endTime])).toEqual([
        [timestampOf(epoch), undefined],
        [undefined, timestampOf(epoch + 9000)]
      ])
    })

    test("an update that states no attempt or cache status keeps both", function* (runs, id) {
      yield* runs.record(taskRecord(id, { status: { phase: "QUEUED", attempts: 3, cacheStatus: 1 } }))
      yield* runs.update({ id, status: { phase: "RUNNING" } })
      expect(yield* runs.get(id)).toMatchObject({ phase: "RUNNING", attempts: 3, cacheStatus: 1 })
      yield* runs.update({
        id,
        status: { phase: "FAILED", error: { message: "boom", kind: "USER", code: "OOMKilled" } }
      })
      expect(yield* runs.get(id)).toMatchObject({
        phase: "FAILED",
        attempts: 3,
        error: { message: "boom", kind: "USER", code: "OOMKilled" }
      })
    })

    test("an error that states no attempt is filed under the row's", function* (runs, id) {
      yield* runs.record(taskRecord(id, { status: { phase: "RUNNING", attempts: 300 } }))
      yield* runs.update({ id, status: { phase: "FAILED", error: { message: "boom", kind: "USER" } } })
      expect((yield* runs.get(id)).history.filter(({ errorInfo }) => errorInfo).map(({ attempt }) => attempt)).toEqual([
        300
      ])
    })

    test("a reported error never displaces the executor's, whichever comes first", function* (runs, root) {
      for (const name of ["event-first", "report-first"]) {
        const id = { ...root, name }
        const steps = [
          runs.recordEvents([actionEvent(id, "FAILED", { errorInfo: { message: "from the executor", kind: 1 } })]),
          runs.record(
            taskRecord(id, { status: { phase: "FAILED", attempts: 1, error: { message: "short", kind: "USER" } } })
          )
        ]
        yield* Effect.all(name === "event-first" ? steps : steps.reverse())
        expect((yield* runs.get(id)).error.message).toBe("from the executor")
      }
    })

    test("an error of 3 MB is stored cut, and says so", function* (runs, id) {
      yield* runs.record(taskRecord(id))
      yield* runs.update({
        id,
        status: { phase: "FAILED", attempts: 1, error: { message: "é".repeat(1_500_000), kind: "USER" } }
      })
      const { error, phase } = yield* runs.get(id)
      expect(phase).toBe("FAILED")
      expect(Buffer.byteLength(error.message)).toBeLessThanOrEqual(Limits.messageBytes)
      expect(error.message).toMatch(/^é+\n\[truncated from 3000000 bytes]$/)
    })

    test("a condition keeps its signal and who sent it", function* (runs, root) {
      const id = { ...root, name: "approve" }
      const spec = { case: "condition", value: create(ConditionActionSchema, { name: "approve", prompt: "Ship?" }) }
      const output = create(LiteralSchema, { hash: "yes" })
      yield* runs.record({ id, parent: "a0", spec, status: { phase: "PAUSED" } })
      yield* runs.update({ id, status: { phase: "SUCCEEDED", output, principal: userIdentity("ada") } })
      yield* runs.update({ id, status: { phase: "SUCCEEDED", output: create(LiteralSchema, { hash: "no" }) } })
      expect(yield* runs.get(id)).toMatchObject({ kind: "condition", spec, output, principal: userIdentity("ada") })
    })

    test("an abort keeps its reason, as text", function* (runs, id) {
      yield* runs.record(taskRecord(id))
      yield* runs.update({ id, status: { phase: "ABORTED", abortReason: `'); drop table actions; -- "\\{}\0` } })
      expect((yield* runs.get(id)).abortReason).toBe(`'); drop table actions; -- "\\{}\uFFFD`)
    })

    test("a trace is stored with its own phase and times", function* (runs, root) {
      const times = { startTime: timestampOf(epoch), endTime: timestampOf(epoch + 250) }
      for (const [reported, stored] of [
        ["UNSPECIFIED", "SUCCEEDED"],
        ["FAILED", "FAILED"]
      ] as const) {
        const id = { ...root, name: reported }
        const value = create(TraceActionSchema, { name: "step", phase: phaseNumber(reported), ...times, spec: {} })
        yield* runs.record({ id, parent: "a0", spec: { case: "trace", value } })
        expect(yield* runs.get(id)).toMatchObject({ kind: "trace", phase: stored, startedAt: epoch, durationMs: 250 })
      }
    })

    test("fields of a spec that the recorder does not know survive", function* (runs, id) {
      const spec = create(TaskSpecSchema, { shortName: "new" })
      spec.$unknown = [{ no: 900, wireType: WireType.Varint, data: Uint8Array.of(7) }]
      yield* runs.record({ id, spec: { case: "task", value: create(TaskActionSchema, { spec }) } })
      const read = (yield* runs.get(id)).spec.value
      expect([...toBinary(TaskSpecSchema, read)]).toEqual([...toBinary(TaskSpecSchema, spec)])
      expect(fromBinary(TaskSpecSchema, toBinary(TaskSpecSchema, read)).$unknown).toHaveLength(1)
    })

    test("invalid requests are refused by name, and fail none of their neighbours", function* (runs, id) {
      const bad = [
        [taskRecord({ ...id, name: "" }), "action_id.name is required"],
        [taskRecord({ ...id, name: "a\0b" }), "action_id.name must be"],
        [taskRecord({ ...id, project: "p".repeat(600) }), "run.project must be"],
        [taskRecord(id, { status: { phase: "RUNNING", attempts: 2 ** 31 } }), "status.attempts"],
        [taskRecord(id, { status: { phase: "RUNNING", cacheStatus: 99 } }), "status.cache_status"],
        [taskRecord(id, { status: { phase: "RUNNING", startedAt: Date.UTC(9000, 0) } }), "status.start_time"]
      ]
      const good = runs.record(taskRecord({ ...id, name: "good" }))
      const [errors] = yield* Effect.all(
        [Effect.forEach(bad, ([record]) => Effect.flip(runs.record(record)), { concurrency: 9 }), good],
        { concurrency: 2 }
      )
      errors.forEach((error, index) =>
        expect(error).toMatchObject({
          _tag: "RecordRejected",
          code: 3,
          message: expect.stringContaining(bad[index][1])
        })
      )
      expect(yield* Effect.flip(runs.update({ id: { ...id, run: "" }, status: { phase: "RUNNING" } }))).toMatchObject({
        _tag: "RequestRefused",
        code: 3
      })
      expect((yield* runs.list({ of: id })).actions.map(({ id }) => id.name)).toEqual(["good"])
    })

    test("an invalid event is named, and the valid ones beside it are stored", function* (runs, id) {
      yield* runs.record(taskRecord(id, { status: { phase: "RUNNING" } }))
      const events = [actionEvent(id, "RUNNING", { cluster: "east" }), actionEvent(id, "RUNNING", { version: 2 ** 31 })]
      expect(yield* Effect.flip(runs.recordEvents(events))).toMatchObject({
        _tag: "RecordRejected",
        code: 3,
        message: expect.stringContaining("events[1]: version")
      })
      expect((yield* runs.get(id)).history[0].cluster).toBe("east")
    })

    test("8,000 events sent twice are each stored once", function* (runs, root) {
      const ids = Array.from({ length: 80 }, (_, index) => ({ ...root, name: `n${index}` }))
      const events = ids.flatMap((id) =>
        Array.from({ length: 100 }, (_, version) =>
          actionEvent(id, "RUNNING", { version, clusterEvents: [{ message: `${version}` }] })
        )
      )
      yield* Effect.forEach(ids, (id) => runs.record(taskRecord(id)), { concurrency: 16 })
      yield* Effect.all([runs.recordEvents(events), runs.recordEvents(events.toReversed())], { concurrency: 2 })
      const details = yield* Effect.forEach(ids, runs.get, { concurrency: 4 })
      expect(details.map(({ history }) => history[0].clusterEvents.length)).toEqual(ids.map(() => 100))
    })

    test("concurrent writes each get their own outcome", function* (runs, root) {
      const ids = Array.from({ length: 200 }, (_, index) => ({ ...root, name: `n${index}` }))
      yield* Effect.forEach(
        ids.filter((_, index) => index % 2 === 0),
        (id) => runs.record(taskRecord(id)),
        { concurrency: 100 }
      )
      const outcomes = yield* Effect.forEach(
        ids,
        (id) =>
          Effect.match(runs.update({ id, status: { phase: "RUNNING" } }), {
            onSuccess: () => "ok",
            onFailure: (error) => error._tag
          }),
        { concurrency: 200 }
      )
      expect(outcomes).toEqual(ids.map((_, index) => (index % 2 === 0 ? "ok" : "ActionNotFound")))
      expect((yield* runs.check(ids)).map((row) => row?.phase)).toEqual(
        ids.map((_, index) => (index % 2 === 0 ? "RUNNING" : undefined))
      )
    })

    test("a presumed end yields to a true final state, and to nothing else", function* (runs, id) {
      yield* runs.record(taskRecord(id, { status: { phase: "RUNNING", startedAt: epoch } }))
      yield* runs.update({ id, status: vanishedStatus(epoch + 9000) })
      yield* runs.update({ id, status: { phase: "RUNNING", attempts: 2 } })
      expect(yield* runs.check([id])).toEqual([{ phase: "ABORTED", attempts: 1, presumed: true, explained: false }])
      yield* runs.update({ id, status: { phase: "SUCCEEDED", attempts: 1, endedAt: epoch + 4000 } })
      yield* runs.update({ id, status: vanishedStatus(epoch + 9000) })
      const details = yield* runs.get(id)
      expect([details.phase, details.endedAt, details.abortReason]).toEqual(["SUCCEEDED", epoch + 4000, undefined])
    })

    test("listOpen gives the open rows that one source reported, and no others", function* (runs, root) {
      const source = `cluster-${root.run}`
      const report = (name, from, phase) =>
        runs.record(
          taskRecord(
            { ...root, name },
            { status: { phase }, origin: from && { source: from, name: `cr-${name}`, uid: `uid-${name}` } }
          )
        )
      yield* report("open1", source, "RUNNING")
      yield* report("open2", source, "QUEUED")
      yield* report("ended", source, "RUNNING")
      yield* report("ended", undefined, "SUCCEEDED")
      yield* report("elsewhere", "another", "RUNNING")
      yield* report("unenqueued", undefined, "QUEUED")
      const open = yield* runs.listOpen(source)
      expect(open).toEqual(
        ["open1", "open2"].map((name) => ({ id: { ...root, name }, name: `cr-${name}`, uid: `uid-${name}` }))
      )
      expect(yield* runs.listOpen(source, open[0].id)).toEqual([open[1]])
      expect(yield* runs.listOpen(source, open[1].id)).toEqual([])
    })

    test("a list pages through a run", function* (runs, root) {
      const names = ["a0", "n1", "n2", "n3", "n4"]
      yield* Effect.forEach(names, (name) =>
        runs.record(taskRecord({ ...root, name }, { status: { phase: "QUEUED", startedAt: epoch } }))
      )
      const query = { of: root, limit: 3, sort: [{ field: "created_at", descending: false }] }
      const first = yield* runs.list(query)
      const second = yield* runs.list({ ...query, token: first.token })
      expect([...first.actions, ...second.actions].map(({ id }) => id.name)).toEqual(names)
      expect(second.token).toBeUndefined()
      expect(yield* Effect.flip(runs.list({ ...query, token: "forged" }))).toMatchObject({
        _tag: "RequestRefused",
        code: 3
      })
    })

    test("a watch starts with the present state and ends with the final one", function* (runs, id) {
      yield* runs.record(taskRecord(id, { status: { phase: "RUNNING" } }))
      const opened = yield* Deferred.make()
      const watching = yield* runs.watch(id).pipe(
        Stream.tap(() => Deferred.succeed(opened, null)),
        Stream.runCollect,
        Effect.fork
      )
      yield* Deferred.await(opened)
      yield* runs.update({ id, status: { phase: "SUCCEEDED" } })
      expect(Chunk.toArray(yield* Fiber.join(watching)).map(({ phase }) => phase)).toEqual(["RUNNING", "SUCCEEDED"])
      expect((yield* Effect.flip(Stream.runDrain(runs.watch({ ...id, name: "none" }))))._tag).toBe("ActionNotFound")
    })
  })
