import { Clock, Context, Effect, Either, Layer } from "effect"
import { type ActionId, actionKey } from "../../domain/ActionId.js"
import {
  type ActionError,
  type RecordError,
  RecordRejected,
  StatusCode,
  Unavailable,
  VerificationFailed
} from "../../domain/Errors.js"
import type { Phase } from "../../domain/Phase.js"
import { RunService } from "../../services/RunService.js"
import { MemoryTables } from "./MemoryTables.js"

/** A call that a watcher makes. Reads by users are not affected by faults. */
export interface Call {
  readonly method: "record" | "update" | "recordEvents" | "check" | "listOpen"
  /** For a record or an update. */
  readonly id?: ActionId | undefined
  readonly phase?: Phase | undefined
}

/** A call that has ended. */
export interface EndedCall extends Call {
  readonly startedAt: number
  /** `ok`, or the tag of the error that the caller got. */
  readonly outcome: "ok" | (RecordError | ActionError)["_tag"]
}

/** Something to go wrong with calls. */
export interface Fault {
  /**
   * - `outage`: the call does nothing and fails as `Unavailable`.
   * - `rejection`: the call does nothing and fails as `RecordRejected` or, if it is no record, `VerificationFailed`.
   * - `lost reply`: the call takes effect, and then fails as `Unavailable`.
   */
  readonly kind: "outage" | "rejection" | "lost reply"
  /** The calls that it hits. By default, all. */
  readonly when?: (call: Call) => boolean
  /** How many calls it hits. By default it lasts until `clear`. */
  readonly times?: number
}

/** The controls of a run service that can be made to fail. */
export class Faults extends Context.Tag("flyte-recorder/Faults")<
  Faults,
  {
    readonly inject: (fault: Fault) => Effect.Effect<void>
    /** Ends every fault. */
    readonly clear: Effect.Effect<void>
    /** The calls so far, in the order in which they ended. */
    readonly calls: Effect.Effect<ReadonlyArray<EndedCall>>
  }
>() {}

const make = Effect.map(RunService, (runs) => {
  let faults: Array<Fault & { left: number }> = []
  const calls: Array<EndedCall> = []

  const intercept = <A, E extends RecordError | ActionError, Rejection extends RecordError | ActionError>(
    call: Call,
    real: Effect.Effect<A, E>,
    rejection: () => Rejection
  ): Effect.Effect<A, E | Rejection | Unavailable> =>
    Effect.gen(function* () {
      const startedAt = yield* Clock.currentTimeMillis
      const fault = faults.find(({ left, when }) => left > 0 && (when?.(call) ?? true))
      if (fault !== undefined) fault.left--
      if (fault?.kind === "lost reply") yield* Effect.ignore(real)
      const result: Either.Either<A, E | Rejection | Unavailable> =
        fault === undefined
          ? yield* Effect.either(real)
          : Either.left(
              fault.kind === "rejection" ? rejection() : new Unavailable({ message: `injected ${fault.kind}` })
            )
      calls.push({ ...call, startedAt, outcome: Either.isLeft(result) ? result.left._tag : "ok" })
      return yield* result
    })

  const rejected = () => new RecordRejected({ code: StatusCode.Internal, message: "injected rejection" })
  const unverified = () => new VerificationFailed({ message: "injected rejection" })

  return Context.make(RunService, {
    ...runs,
    record: (record) =>
      intercept({ method: "record", id: record.id, phase: record.status?.phase }, runs.record(record), rejected),
    update: (update) =>
      intercept({ method: "update", id: update.id, phase: update.status.phase }, runs.update(update), unverified),
    recordEvents: (events) => intercept({ method: "recordEvents" }, runs.recordEvents(events), rejected),
    check: (ids) => intercept({ method: "check" }, runs.check(ids), unverified),
    listOpen: (source, after) => intercept({ method: "listOpen" }, runs.listOpen(source, after), unverified)
  }).pipe(
    Context.add(Faults, {
      inject: (fault) => Effect.sync(() => void faults.push({ ...fault, left: fault.times ?? Infinity })),
      clear: Effect.sync(() => void (faults = [])),
      calls: Effect.sync(() => [...calls])
    })
  )
})

/** Wraps any run service, in process or remote, so that its calls are noted and can be made to fail. */
export const layer: Layer.Layer<RunService | Faults, never, RunService> = Layer.effectContext(make)

/** Deletes an action's row and events from the repository in memory without a word, as a restored backup would. */
export const loseRow = (id: ActionId): Effect.Effect<void, never, MemoryTables> =>
  Effect.map(MemoryTables, ({ actions, events }) => {
    actions.delete(actionKey(id))
    events.delete(actionKey(id))
  })
