import { Effect, Layer, Schedule, Schema } from "effect"
import { type ActionId, actionKey, actionPath } from "../../domain/ActionId.js"
import {
  ActionNotFound,
  limitExceeded,
  RecordRejected,
  RequestRefused,
  StatusCode,
  Unavailable
} from "../../domain/Errors.js"
import type { EventRow } from "../../domain/Rows.js"
import type { ActionReader } from "../../services/ActionReader.js"
import { ActionRepository } from "../../services/ActionRepository.js"
import * as Hints from "../../services/Hints.js"
import { makeTurns } from "../../services/Turns.js"
import { Database, type DatabaseSetupFailed } from "./Database.js"
import * as GroupCommit from "./GroupCommit.js"
import { checkSchema } from "./Migrations.js"
import { actionChannel, actionOfPayload } from "./Notifications.js"
import * as PostgresReader from "./PostgresReader.js"
import * as SchemaGate from "./SchemaGate.js"
import { selectRows } from "./SelectRows.js"
import { queryFailure, recordFailure } from "./SqlFailure.js"
import { selectOpen, selectStates } from "./StateQueries.js"
import { type ActionWrite, decodeOutcomes, writeActions, writeActionsArguments } from "./WriteActions.js"
import { writeEvents, writeEventsArguments } from "./WriteEvents.js"

/** With one for look-ups, these fill the writer's pool of 6. More than one hides the round trip and the commit. */
const lanes = { actions: 3, events: 2 } as const

/** A locked row is usually free within a millisecond or two. */
const whileLocked = Schedule.exponential("2 millis").pipe(
  Schedule.union(Schedule.spaced("100 millis")),
  Schedule.jittered,
  Schedule.upTo("3 seconds")
)

/** What a write takes beside its blobs, roughly. */
const rowBytes = 300

const Outcomes = Schema.Tuple(Schema.String)
const Count = Schema.Tuple(Schema.Number)

const queueFull = `${GroupCommit.queueLimit.writes} writes or ${GroupCommit.queueLimit.bytes / 2 ** 20} MiB are already waiting for the database`
const closed = () => new Unavailable({ message: "the recorder is shutting down" })

const asRecordError = (error: GroupCommit.CommitError | Unavailable) => {
  if (error._tag === "QueueFull") return new RecordRejected({ code: StatusCode.ResourceExhausted, message: queueFull })
  return error._tag === "SqlError" ? recordFailure(error) : error._tag === "Closed" ? closed() : error
}

const asUpdateError = (error: GroupCommit.CommitError | Unavailable) => {
  if (error._tag === "QueueFull") return limitExceeded(queueFull)
  return error._tag === "SqlError" ? queryFailure(error) : error._tag === "Closed" ? closed() : error
}

const make = Effect.gen(function* () {
  const database = yield* Database
  const gate = yield* SchemaGate.make
  const hints = Hints.make()

  const submitAction = yield* GroupCommit.make({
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
    commit: (writes) =>
      gate((sql) => selectRows(sql, Outcomes, writeActions.call, writeActionsArguments(writes))).pipe(
        Effect.map((rows) => rows.flatMap(([codes]) => decodeOutcomes(codes))),
        Effect.tap((results) =>
          writes.forEach(({ change }, index) => {
            if (results[index] === "applied" || results[index] === "inserted") hints.announce(change.id)
          })
        )
      )
  })

  const submitEvents = yield* GroupCommit.make({
    lanes: lanes.events,
    bytesOf: (events: ReadonlyArray<EventRow>) => events.reduce((sum, { info }) => sum + rowBytes + info.length, 0),
    commit: (calls) => {
      const events = calls.flat()
      return gate((sql) => selectRows(sql, Count, writeEvents.call, writeEventsArguments(events))).pipe(
        Effect.tap(([stored]) => stored?.[0] !== 0 && events.forEach(({ id }) => hints.announce(id))),
        Effect.as(calls.map(() => undefined))
      )
    }
  })

  const waitForRow = (item: ActionWrite) =>
    submitAction(item).pipe(
      Effect.filterOrFail(
        (outcome) => outcome !== "busy",
        () => new Unavailable({ message: `the row of ${actionPath(item.change.id)} is locked` })
      ),
      Effect.retry({ schedule: whileLocked, while: (error) => error._tag === "Unavailable" })
    )

  const write = (item: ActionWrite) =>
    Effect.flatMap(submitAction(item), (outcome) => (outcome === "busy" ? waitForRow(item) : Effect.succeed(outcome)))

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
    insert: (definition, change) =>
      Effect.matchEffect(write({ change, definition }), {
        onFailure: (error) => Effect.fail(asRecordError(error)),
        onSuccess: (outcome) =>
          outcome === "missing"
            ? new Unavailable({ message: `the row of ${actionPath(change.id)} was deleted while it was recorded` })
            : Effect.succeed(outcome)
      }),
    update: (change) =>
      Effect.matchEffect(write({ change, definition: undefined }), {
        onFailure: (error) => Effect.fail(asUpdateError(error)),
        onSuccess: (outcome) =>
          outcome === "missing"
            ? new ActionNotFound({ id: change.id })
            : Effect.succeed(outcome === "applied" ? outcome : "stale")
      }),
    insertEvents: (events) => Effect.mapError(submitEvents(events), asRecordError),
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
