import type { SqlClient } from "@effect/sql/SqlClient"
import type { SqlError } from "@effect/sql/SqlError"
import { Array as Arr, Cause, Effect, Exit, Layer, Schedule, Schema } from "effect"
import { type ActionId, actionKey, actionPath } from "../../domain/ActionId.js"
import {
  type ActionError,
  ActionNotFound,
  limitExceeded,
  type RecordError,
  RecordRejected,
  RequestRefused,
  StatusCode,
  Unavailable
} from "../../domain/Errors.js"
import type { EventRow, RowChange, RowDefinition } from "../../domain/Rows.js"
import type { ActionReader } from "../../services/ActionReader.js"
import { ActionRepository } from "../../services/ActionRepository.js"
import { backoffUpTo } from "../../services/Backoff.js"
import { batchable, forOne } from "../../services/Batching.js"
import * as Hints from "../../services/Hints.js"
import { makeTurns } from "../../services/Turns.js"
import { Database, type DatabaseSetupFailed } from "./Database.js"
import * as GroupCommit from "./GroupCommit.js"
import { checkSchema } from "./Migrations.js"
import { actionChannel, actionOfPayload } from "./Notifications.js"
import * as PostgresReader from "./PostgresReader.js"
import * as SchemaGate from "./SchemaGate.js"
import { selectRows } from "./SelectRows.js"
import { queryFailure, recordFailure, sqlStateOf } from "./SqlFailure.js"
import { selectOpen, selectStates } from "./StateQueries.js"
import { type ActionWrite, decodeOutcomes, type Outcome, writeStatement } from "./WriteActions.js"
import { writeEvents, writeEventsArguments } from "./WriteEvents.js"

/** With one for look-ups, these fill the writer's pool of 6. More than one hides the round trip and the commit. */
const lanes = { actions: 3, events: 2 } as const

/** A locked row is usually free within a millisecond or two. */
const whileLocked = Schedule.upTo(backoffUpTo("100 millis", "2 millis"), "3 seconds")

/** What a write takes beside its blobs, roughly. */
const rowBytes = 300

const Outcomes = Schema.Tuple(Schema.String)
const Count = Schema.Tuple(Schema.Number)

const queueFull = `${GroupCommit.queueLimit.writes} writes or ${GroupCommit.queueLimit.bytes / 2 ** 20} MiB are already waiting for the database`
const closed = () => new Unavailable({ message: "the recorder is shutting down" })

const asRecordError = (error: WriteError) => {
  if (error._tag === "QueueFull") return new RecordRejected({ code: StatusCode.ResourceExhausted, message: queueFull })
  return error._tag === "SqlError" ? recordFailure(error) : error._tag === "Closed" ? closed() : error
}

const asUpdateError = (error: WriteError) => {
  if (error._tag === "QueueFull") return limitExceeded(queueFull)
  return error._tag === "SqlError" ? queryFailure(error) : error._tag === "Closed" ? closed() : error
}

type WriteError = GroupCommit.CommitError | Unavailable
type Settled = Exclude<Outcome, "busy">

const isSettled = <E>(exit: Exit.Exit<Outcome, E>): exit is Exit.Exit<Settled, E> =>
  Exit.isFailure(exit) || exit.value !== "busy"

const insertOutcome = (outcome: Settled, id: ActionId): Exit.Exit<Exclude<Settled, "missing">, RecordError> =>
  outcome === "missing"
    ? Exit.fail(new Unavailable({ message: `the row of ${actionPath(id)} was deleted while it was recorded` }))
    : Exit.succeed(outcome)

const updateOutcome = (outcome: Settled, id: ActionId): Exit.Exit<"applied" | "stale", ActionError> =>
  outcome === "missing"
    ? Exit.fail(new ActionNotFound({ id }))
    : Exit.succeed(outcome === "applied" ? outcome : "stale")

/** `Database.listen` leaves out what `writer` commits, so the repositories on one writer tell each other. */
const hintsByWriter = new WeakMap<SqlClient, Hints.Hints<ActionId>>()

const make = Effect.gen(function* () {
  const database = yield* Database
  const gate = yield* SchemaGate.make
  const hints = hintsByWriter.get(database.writer) ?? Hints.make<ActionId>()
  hintsByWriter.set(database.writer, hints)

  /** With no answer, a batch may have been committed all the same. */
  const announceIfUnknown = (error: SqlError, ids: () => ReadonlyArray<ActionId>) =>
    Effect.sync(() => sqlStateOf(error) === undefined && ids().forEach(hints.announce))

  const submitActions = yield* GroupCommit.make({
    lanes: lanes.actions,
    keyOf: ({ change }: ActionWrite) => actionKey(change.id),
    bytesOf: ({ change, definition }) =>
      [
        definition?.actionSpec,
        definition?.detailedInfo,
        definition?.runSpec,
        change.signal,
        change.failure?.info,
        change.abortReason
      ].reduce((sum, part) => sum + (part?.length ?? 0), rowBytes),
    commit: (writes) => {
      const { text, values } = writeStatement(writes)
      return gate((sql) => selectRows(sql, Outcomes, text, values)).pipe(
        Effect.tapError((error) => announceIfUnknown(error, () => writes.map(({ change }) => change.id))),
        Effect.map(([row]) => {
          const results = decodeOutcomes(row?.[0] ?? "")
          writes.forEach(({ change }, index) => {
            if (results[index] === "applied" || results[index] === "inserted") hints.announce(change.id)
          })
          return results
        })
      )
    }
  })

  const submitEvents = yield* GroupCommit.make({
    lanes: lanes.events,
    bytesOf: (events: ReadonlyArray<EventRow>) => events.reduce((sum, { info }) => sum + rowBytes + info.length, 0),
    commit: (calls) => {
      const events = calls.flat()
      return gate((sql) => selectRows(sql, Count, writeEvents.call, writeEventsArguments(events))).pipe(
        Effect.tapError((error) => announceIfUnknown(error, () => events.map(({ id }) => id))),
        Effect.tap(([stored]) => stored?.[0] !== 0 && events.forEach(({ id }) => hints.announce(id))),
        Effect.as(calls.map(() => undefined))
      )
    }
  })

  const waitForRow = (item: ActionWrite) =>
    forOne(submitActions, item).pipe(
      Effect.filterOrFail(
        (outcome) => outcome !== "busy",
        () => new Unavailable({ message: `the row of ${actionPath(item.change.id)} is locked` })
      ),
      Effect.retry({ schedule: whileLocked, while: (error) => error._tag === "Unavailable" })
    )

  /** Writes, again where a row is locked, and says what each outcome means to its caller. */
  const write = <A, E>(
    items: ReadonlyArray<ActionWrite>,
    onOutcome: (outcome: Settled, id: ActionId) => Exit.Exit<A, E>,
    onError: (error: WriteError) => E
  ) =>
    submitActions(items).pipe(
      Effect.flatMap((exits): Effect.Effect<ReadonlyArray<Exit.Exit<Settled, WriteError>>> => {
        if (exits.every(isSettled)) return Effect.succeed(exits)
        const again = (exit: (typeof exits)[number], index: number) =>
          isSettled(exit) ? Effect.succeed(exit) : Effect.exit(waitForRow(Arr.unsafeGet(items, index)))
        return Effect.forEach(exits, again, { concurrency: "unbounded" })
      }),
      Effect.map((exits) =>
        Arr.zipWith(exits, items, (exit, { change }) =>
          Exit.isSuccess(exit) ? onOutcome(exit.value, change.id) : Exit.failCause(Cause.map(exit.cause, onError))
        )
      )
    )

  const insertMany = (items: ReadonlyArray<ActionWrite>) => write(items, insertOutcome, asRecordError)

  const lookUps = makeTurns(1)
  const lookUp = <A>(query: Parameters<typeof gate<A>>[0]) =>
    gate(query).pipe(
      Effect.mapError(queryFailure),
      lookUps,
      Effect.timeoutFail({
        duration: "10 seconds",
        onTimeout: () => new Unavailable({ message: "the database did not answer in time" })
      })
    )

  return ActionRepository.of({
    insert: Object.assign(
      (definition: RowDefinition, change: RowChange) => forOne(insertMany, { change, definition }),
      {
        forMany: insertMany
      }
    ),
    update: batchable((changes: ReadonlyArray<RowChange>) =>
      write(
        changes.map((change) => ({ change, definition: undefined })),
        updateOutcome,
        asUpdateError
      )
    ),
    insertEvents: (events) => Effect.mapError(forOne(submitEvents, events), asRecordError),
    states: (ids) => lookUp((sql) => selectStates(sql, ids)),
    listOpen: (source, after) => selectOpen(lookUp, source, after),
    listen: (onHint) =>
      Effect.zipRight(
        hints.listen(onHint),
        database.listen(actionChannel, (payload) =>
          onHint(payload === undefined ? undefined : actionOfPayload(payload))
        )
      )
  })
})

/** The repository on Flyte's tables. It creates them in an empty database, and adds its own beside them. */
export const layer: Layer.Layer<ActionRepository | ActionReader, DatabaseSetupFailed, Database> = Layer.provideMerge(
  PostgresReader.layer,
  Layer.scoped(ActionRepository, make)
)

const makeReadOnly = Effect.gen(function* () {
  const { reader } = yield* Database
  yield* Effect.mapError(checkSchema(reader), SchemaGate.setupFailure)
  const refusal = { code: StatusCode.PermissionDenied, message: "the repository is read-only" }
  return ActionRepository.of({
    insert: () => new RecordRejected(refusal),
    update: () => new RequestRefused(refusal),
    insertEvents: () => new RecordRejected(refusal),
    states: (ids: ReadonlyArray<ActionId>) => Effect.mapError(selectStates(reader, ids), queryFailure),
    listOpen: () => new RequestRefused(refusal),
    listen: () => Effect.void
  })
})

/** Reads Flyte's tables and changes nothing, not even the schema. Every write is refused; streams poll. */
export const layerReadOnly: Layer.Layer<ActionRepository | ActionReader, DatabaseSetupFailed, Database> =
  Layer.provideMerge(PostgresReader.layer, Layer.effect(ActionRepository, makeReadOnly))
