import { Array as Arr, Effect, Queue, Schedule } from "effect"
import { taskAction } from "../../src/layers/memory/TaskActionBuilder.js"
import { type Refused, type Stored, taskActionsPath } from "../support/servers/KubeClient.js"
import type { ServerError } from "../support/servers/Process.js"
import type { ActionPlan, RunPlan, Step } from "./Plan.js"
import type { World } from "./World.js"

const callsInFlight = 16
const runsAtOnce = 40
const whileApiServerIsDown = Schedule.spaced("200 millis").pipe(Schedule.upTo("3 minutes"))

/** A stretch of time, in milliseconds since 1970. */
export interface Interval {
  readonly from: number
  until: number
}

/** What the API server has acknowledged of one action. Nothing in here comes from the recorder. */
export interface Truth {
  /** The TaskAction's name. */
  readonly key: string
  readonly run: string
  readonly name: string
  readonly createdAt: number
  /** When the API server's answer to the creation came. */
  readonly knownAt: number
  state: Step
  endedAt?: number
  error?: string
  /** For an abort: the deletion took effect in here. */
  deletion?: Interval
  receiptSeenAt?: number
}

/** Does to TaskActions what Flyte's executor and garbage collector do, and remembers it. */
export const make = ({ apiServer: { client }, namespace }: World) =>
  Effect.gen(function* () {
    const taskActions = client.taskActions(namespace)
    const truths = new Map<string, Truth>()
    /** Those whose latest state has not yet been seen in the database. */
    const unconfirmed = new Set<Truth>()
    const turns = yield* Queue.unbounded<number>()
    yield* Queue.offerAll(turns, Arr.range(1, callsInFlight))

    const call = <A>(request: Effect.Effect<A, Refused | ServerError>) =>
      Effect.acquireUseRelease(
        Effect.interruptible(Queue.take(turns)),
        () => Effect.retry(request, whileApiServerIsDown),
        (turn) => Queue.offer(turns, turn)
      )
    const refusedWith = (status: number) => (error) => error.status === status
    const remove = (key: string) => Effect.catchIf(taskActions.delete(key), refusedWith(404), () => Effect.void)

    const create = (run: string, name: string, labels = {}) =>
      Effect.gen(function* () {
        const manifest = taskAction({ run, name, labels, parent: name === "a0" ? undefined : "a0" })
        const key = manifest.metadata.name
        const { metadata } = yield* call(
          Effect.catchIf(taskActions.create(manifest), refusedWith(409), () => taskActions.get(key))
        )
        const createdAt = Date.parse(String(metadata.creationTimestamp))
        const truth: Truth = { key, run, name, createdAt, knownAt: Date.now(), state: { phase: "QUEUED", attempts: 1 } }
        truths.set(key, truth)
        unconfirmed.add(truth)
        return truth
      })

    const abort = (truth: Truth) =>
      Effect.gen(function* () {
        let from: number | undefined
        yield* call(Effect.suspend(() => ((from ??= Date.now()), remove(truth.key))))
        truth.deletion = { from: from ?? 0, until: Date.now() }
      })

    const advance = (truth: Truth, step: Step) =>
      Effect.gen(function* () {
        const { attempts, phase } = step
        const endedAt = Math.floor(Date.now() / 1000) * 1000
        const error = phase === "FAILED" || phase === "TIMED_OUT" ? `${truth.key} broke in try ${attempts}` : undefined
        if (phase === "ABORTED") yield* abort(truth)
        else yield* call(taskActions.setStatus(truth.key, taskAction({ phase, attempts, endedAt, error }).status))
        Object.assign(truth, { state: step, error }, (error || phase === "SUCCEEDED") && { endedAt })
        unconfirmed.add(truth)
      })

    const runChild = (run: string, labels: object, { name, startsAfterMillis, stepMillis, steps }: ActionPlan) =>
      Effect.flatMap(Effect.delay(create(run, name, labels), startsAfterMillis), (truth) =>
        Effect.forEach(steps, (step) => Effect.delay(advance(truth, step), stepMillis))
      )

    /** The first run is never collected, so that later lists and the audit have finished actions to look at. */
    const execute = (runs: ReadonlyArray<RunPlan>) =>
      Effect.forEach(
        runs,
        ({ children, root, run }, index) =>
          Effect.gen(function* () {
            const labels = index === 0 ? { kept: "true" } : {}
            const truth = yield* create(run, root.name, labels)
            yield* advance(truth, root.steps[0])
            yield* Effect.forEach(children, (child) => runChild(run, labels, child), { concurrency: "unbounded" })
            yield* advance(truth, root.steps[1])
          }),
        { concurrency: runsAtOnce, discard: true }
      )

    /** Notes the receipts that have appeared, and deletes their TaskActions. */
    const collect = (selector: string) =>
      Effect.gen(function* () {
        const query = new URLSearchParams({
          resourceVersion: "0",
          labelSelector: `flyte-recorder/recorded=true,${selector}`
        })
        const { items } = yield* call(
          client.request<{ items: Array<Stored> }>("GET", `${taskActionsPath(namespace)}?${query}`)
        )
        for (const { metadata } of items) {
          const truth = truths.get(metadata.name)
          if (truth) truth.receiptSeenAt ??= Date.now()
        }
        const garbage = items.filter(({ metadata }) => !metadata.labels?.kept)
        yield* Effect.forEach(garbage, ({ metadata }) => call(remove(metadata.name)), { concurrency: "unbounded" })
      })

    return {
      truths,
      unconfirmed,
      execute,
      collectGarbage: collect("!kept"),
      noteKeptReceipts: collect("kept"),
      /** Makes an event for the watches, which show no life on a quiet namespace. */
      stir: (key: string) => call(taskActions.patch(key, { metadata: { annotations: { stirred: `${Date.now()}` } } }))
    }
  })

/** What `make` gives. */
export type Executor = Effect.Effect.Success<ReturnType<typeof make>>
