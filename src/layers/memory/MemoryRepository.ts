import { Clock, Effect, Layer } from "effect"
import { type ActionId, actionKey } from "../../domain/ActionId.js"
import { ActionNotFound } from "../../domain/Errors.js"
import { Limits } from "../../domain/Limits.js"
import { compareAttempts, isFailure, isTerminal } from "../../domain/Phase.js"
import type { OpenAction } from "../../domain/Report.js"
import { forAttempt } from "../../domain/RowEncoding.js"
import type { EventRow, RowChange, RowDefinition, RowStatus } from "../../domain/Rows.js"
import { applyChange, initialStatus, stateOf } from "../../domain/RowStatus.js"
import type { ActionReader } from "../../services/ActionReader.js"
import { ActionRepository } from "../../services/ActionRepository.js"
import * as Hints from "../../services/Hints.js"
import * as MemoryReader from "./MemoryReader.js"
import * as Tables from "./MemoryTables.js"

const withSignal = (definition: RowDefinition, { signal }: RowChange): RowDefinition =>
  signal === undefined || Buffer.from(definition.detailedInfo).includes(Buffer.from(signal))
    ? definition
    : { ...definition, detailedInfo: Buffer.concat([definition.detailedInfo, signal]) }

const make = Effect.gen(function* () {
  const tables = yield* Tables.MemoryTables
  const hints = Hints.make<ActionId>()
  /** By source, then by action key. */
  const origins = new Map<string, Map<string, OpenAction>>()

  const hasEvent = (key: string, attempt: number, phase: RowStatus["phase"], version?: number) =>
    (tables.events.get(key) ?? []).some(
      (event) => event.attempt === attempt && event.phase === phase && (version ?? event.version) === event.version
    )

  const addEvent = (event: EventRow) => {
    const key = actionKey(event.id)
    if (hasEvent(key, event.attempt, event.phase, event.version)) return
    tables.events.set(key, [...(tables.events.get(key) ?? []), event])
    hints.announce(event.id)
  }

  const store = ({ id }: RowChange, definition: RowDefinition, status: RowStatus, now: number) => {
    tables.actions.set(actionKey(id), { id, definition, status, updatedAt: now, revision: ++tables.commits })
    hints.announce(id)
  }

  /** Stores what comes with a change beside the row, and says whether readers will see a difference. */
  const storeExtras = ({ attempts, failure, id, origin, phase }: RowChange, row: RowStatus): boolean => {
    const key = actionKey(id)
    if (origin !== undefined) {
      const notes = origins.get(origin.source) ?? new Map<string, OpenAction>()
      origins.set(origin.source, notes.set(key, notes.get(key) ?? { id, name: origin.name, uid: origin.uid }))
    }
    const attempt = compareAttempts(row.attempts, attempts)
    const didFail = attempt < 0 || (attempt === 0 && row.phase === phase)
    const event = failure && forAttempt(failure, attempts || Math.max(row.attempts, 1))
    if (event === undefined || !didFail || hasEvent(key, event.attempt, phase)) return false
    addEvent(event)
    return true
  }

  const apply = (row: Tables.MemoryRow, change: RowChange, now: number) => {
    const signalled = withSignal(row.definition, change)
    const status = applyChange(row.status, change, signalled !== row.definition)
    const hadEnded =
      isTerminal(row.status.phase) &&
      status?.phase === row.status.phase &&
      status.attempts === Math.max(row.status.attempts, 1)
    if (status !== undefined) store(change, hadEnded ? row.definition : signalled, status, now)
    return storeExtras(change, status ?? row.status) || status !== undefined ? "applied" : "stale"
  }

  return ActionRepository.of({
    insert: (definition, change) =>
      Effect.map(Clock.currentTimeMillis, (now) => {
        const row = tables.actions.get(actionKey(change.id))
        if (row !== undefined) return apply(row, change, now)
        const status = initialStatus(change, now)
        store(change, withSignal(definition, change), status, now)
        storeExtras(change, status)
        return "inserted"
      }),
    update: (change) =>
      Effect.flatMap(Clock.currentTimeMillis, (now) => {
        const row = tables.actions.get(actionKey(change.id))
        return row === undefined ? new ActionNotFound({ id: change.id }) : Effect.succeed(apply(row, change, now))
      }),
    insertEvents: (events) => Effect.sync(() => events.forEach(addEvent)),
    states: (ids) =>
      Effect.sync(() =>
        ids.map(actionKey).map((key) => {
          const row = tables.actions.get(key)?.status
          return (
            row && {
              ...stateOf(row),
              explained: isFailure(row.phase) && hasEvent(key, Math.max(row.attempts, 1), row.phase)
            }
          )
        })
      ),
    listOpen: (source, after) =>
      Effect.sync(() => {
        const notes = origins.get(source) ?? new Map<string, OpenAction>()
        for (const key of notes.keys()) {
          const row = tables.actions.get(key)
          if (row === undefined || isTerminal(row.status.phase)) notes.delete(key)
        }
        const start = after === undefined ? "" : actionKey(after)
        return [...notes]
          .filter(([key]) => key > start)
          .sort(([left], [right]) => (left < right ? -1 : 1))
          .slice(0, Limits.actionsPerCheck)
          .map(([, action]) => action)
      }),
    listen: hints.listen
  })
})

/** A repository in memory, with the same behaviour as the one on Postgres. Its time comes from `Clock`. */
export const layer: Layer.Layer<ActionRepository | ActionReader | Tables.MemoryTables> = Layer.provideMerge(
  Layer.merge(Layer.effect(ActionRepository, make), MemoryReader.layer),
  Tables.layer
)
