import { expect, it } from "@effect/vitest"
import { create } from "@bufbuild/protobuf"
import { Effect, Fiber, Stream, TestClock } from "effect"
import { TraceActionSchema } from "../../src/domain/idl/flyteidl2/workflow/run_definition_pb.js"
import { phaseNumber, presumedPrefix } from "../../src/domain/Phase.js"
import { flyteReceiptLabel } from "../../src/domain/Receipt.js"
import { MemoryTables } from "../../src/layers/memory/MemoryTables.js"
import { taskAction } from "../../src/layers/memory/TaskActionBuilder.js"
import { auditCluster, auditDump, type ClusterAuditOptions } from "../../src/services/Audit.js"
import { Cluster, ClusterUnavailable } from "../../src/services/Cluster.js"
import { RunService } from "../../src/services/RunService.js"
import { actionId, epoch, taskRecord } from "../support/Records.js"
import { pass, scenario } from "../support/Watching.js"

const store = (name, phase, status = {}) =>
  Effect.flatMap(RunService, (runs) => runs.record(taskRecord(actionId(name), { status: { phase, ...status } })))

/** Audits the cluster. `meanwhile` happens between the first look and the second. */
const audit = (options: ClusterAuditOptions = {}, meanwhile = Effect.void) =>
  Effect.gen(function* () {
    const running = yield* Effect.fork(auditCluster(options))
    yield* Effect.all([pass(1_000), meanwhile, pass(60_000)])
    return yield* Fiber.join(running)
  })

const withCluster = (changes) => Effect.updateService(Cluster, (cluster) => ({ ...cluster, ...changes(cluster) }))
const kinds = ({ findings }) => Object.fromEntries(findings.map(({ id, kind }) => [id.name, kind]))
const repairs = ({ findings }) =>
  findings
    .filter(({ repaired }) => repaired)
    .map(({ id }) => id.name)
    .sort()

const damage = ({ apply }) =>
  Effect.all([
    apply("a0", "RUNNING"),
    store("a0", "RUNNING"),
    apply("lost", "RUNNING"),
    apply("labelled", "SUCCEEDED", { labels: { [flyteReceiptLabel]: "true" } }),
    apply("late", "SUCCEEDED"),
    store("late", "RUNNING"),
    apply("retried", "QUEUED", { attempts: 2 }),
    store("retried", "RUNNING"),
    apply("mute", "FAILED", { error: "out of memory" }),
    store("mute", "FAILED"),
    apply("other", "SUCCEEDED"),
    store("other", "ABORTED"),
    apply("child", "RUNNING", { parent: "gone" }),
    store("child", "RUNNING"),
    store("orphan", "RUNNING"),
    store("collected", "SUCCEEDED")
  ])
const unmendable = { other: "conflicting", gone: "missingParent", orphan: "orphaned" }

it.effect(
  "names each kind of damage and writes nothing",
  scenario(function* (world) {
    yield* damage(world)
    const { commits } = yield* MemoryTables
    const report = yield* audit()
    expect(kinds(report)).toEqual({
      lost: "missing",
      labelled: "missing",
      late: "behind",
      retried: "behind",
      mute: "unexplained",
      ...unmendable
    })
    expect(report.findings.filter((finding) => finding.labelledRecorded)).toMatchObject([{ id: { name: "labelled" } }])
    expect(report).toMatchObject({ examined: 8, inFlight: 0, notices: [], error: undefined })
    expect((yield* MemoryTables).commits).toBe(commits)
  })
)

it.effect(
  "a repair mends what the TaskActions prove, and no more",
  scenario(function* (world) {
    yield* damage(world)
    expect(repairs(yield* audit({ repair: true }))).toEqual(["labelled", "late", "lost", "mute", "retried"])
    expect(kinds(yield* audit())).toEqual(unmendable)
    expect(yield* world.row("mute")).toMatchObject({ error: { message: "out of memory" } })
  })
)

it.effect(
  "a repair that is refused, or accepted and not stored, is not called done",
  scenario(function* ({ apply, faults }) {
    yield* apply("a0", "SUCCEEDED")
    yield* faults.inject({ kind: "rejection", when: ({ method }) => method === "record" })
    expect((yield* audit({ repair: true })).findings).toMatchObject([
      { repaired: false, repairError: "injected rejection" }
    ])
    const forgetful = Effect.updateService(RunService, (runs) => ({ ...runs, record: () => Effect.void }))
    expect((yield* forgetful(audit({ repair: true }))).findings).toMatchObject([
      { repaired: false, repairError: expect.stringContaining("still missing") }
    ])
  })
)

it.effect(
  "work in flight is not damage",
  scenario(function* ({ apply, remove }) {
    const stored = {
      a0: "RUNNING",
      ahead: "SUCCEEDED",
      moving: "QUEUED",
      aborted: "ABORTED",
      new: "QUEUED",
      deleted: "RUNNING"
    }
    yield* Effect.forEach(Object.entries(stored), ([name, phase]) => store(name, phase))
    yield* Effect.forEach(["a0", "slow", "ahead", "moving", "aborted"], (name) => apply(name, "RUNNING"))
    const meanwhile = Effect.all([
      store("slow", "RUNNING"),
      apply("ahead", "SUCCEEDED"),
      apply("moving", "SUCCEEDED"),
      remove("aborted"),
      apply("new", "QUEUED"),
      store("deleted", "ABORTED")
    ])
    expect(yield* audit({}, meanwhile)).toMatchObject({ findings: [], inFlight: 4, error: undefined })
  })
)

it.effect(
  "a lost action whose TaskAction is deleted during the audit is saved from its last snapshot",
  scenario(function* ({ apply, remove, row }) {
    yield* apply("a0", "RUNNING")
    expect(repairs(yield* audit({ repair: true }, remove("a0")))).toEqual(["a0"])
    expect(yield* row("a0")).toMatchObject({ phase: "ABORTED", abortReason: expect.stringContaining(presumedPrefix) })
  })
)

it.effect(
  "closes only orphans that are old enough, never a trace, and also where another project has the object's name",
  scenario(function* ({ apply, row, runs }) {
    yield* TestClock.setTime(epoch + 7_200_000)
    yield* Effect.forEach(["old", "shadowed", "odd/name"], (name) => store(name, "RUNNING", { startedAt: epoch }))
    yield* store("young", "RUNNING")
    yield* apply("shadowed", "SUCCEEDED", { project: "elsewhere", parent: undefined })
    const trace = create(TraceActionSchema, { name: "step", phase: phaseNumber("RUNNING") })
    yield* runs.record(taskRecord(actionId("trace"), { spec: { case: "trace", value: trace } }))
    const report = yield* audit({ closeOrphansAfter: "1 hour" })
    expect(repairs(report)).toEqual(["odd/name", "old", "shadowed"])
    expect(kinds(report)).toMatchObject({ young: "orphaned" })
    expect(kinds(report)).not.toHaveProperty("trace")
    expect(yield* row("old")).toMatchObject({ phase: "ABORTED", abortReason: expect.stringContaining(presumedPrefix) })
  })
)

const down = new ClusterUnavailable({ message: "down" })

it.effect.each([
  {
    when: "the list breaks off",
    changes: ({ list }) => ({ list: Stream.concat(list, Stream.fail(down)) }),
    error: "down"
  },
  { when: "the direct read fails", changes: () => ({ get: () => down }), error: "down" },
  { when: "the namespace may not exist", changes: () => ({ identity: Effect.void }), error: "name may be wrong" }
])("closes no orphan when $when", ({ changes, error }) =>
  scenario(function* ({ row }) {
    yield* store("a0", "RUNNING")
    expect((yield* audit({ closeOrphansAfter: 0 }).pipe(withCluster(changes))).error).toContain(error)
    expect(yield* row("a0")).toMatchObject({ phase: "RUNNING" })
  })()
)

it.effect(
  "finds orphans past the first page of rows, and names an unreadable object",
  scenario(function* ({ cluster }) {
    for (let index = 0; index < 450; index++) yield* store(`n${index}`, "QUEUED")
    yield* cluster.apply({ metadata: { name: "run1-n0" } })
    const report = yield* audit()
    expect(report.findings).toHaveLength(449)
    expect(report.notices).toMatchObject([{ kind: "unreadable", message: expect.stringContaining("run1-n0") }])
  })
)

it.effect(
  "a dump makes no row an orphan, and a row may have moved on since",
  scenario(function* ({ row }) {
    yield* Effect.all([store("a0", "SUCCEEDED"), store("absent", "RUNNING")])
    const items = [
      { object: taskAction({ phase: "RUNNING" }) },
      { object: {}, position: "line 9" },
      { object: { ...taskAction({ name: "lost", parent: "a0" }), status: { attempts: "two" } } }
    ]
    const report = yield* auditDump(Stream.make({ items }), { repair: true })
    expect(kinds(report)).toEqual({ lost: "missing" })
    expect(report.notices).toMatchObject([{ kind: "unreadable", position: "line 9" }, { kind: "partlyRead" }])
    expect(yield* row("lost")).toMatchObject({ phase: "QUEUED" })
  })
)
