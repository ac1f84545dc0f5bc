import { Effect, RcRef, type Scope, Stream } from "effect"
import { LRUCache } from "lru-cache"
import type { Action } from "../../domain/Action.js"
import { type ActionId, actionKey, rootName, type RunId } from "../../domain/ActionId.js"
import { actionOf, type ActionRow } from "../../domain/ActionRow.js"
import type { QueryError } from "../../domain/Errors.js"
import { meets } from "../../domain/ListFilter.js"
import { type ListPlan, pageOf } from "../../domain/ListPlan.js"
import { advances } from "../../domain/Phase.js"
import { ActionReader, type Mark } from "../ActionReader.js"
import { follow, maxBacklog, type Reads } from "./Follower.js"
import type { HintRouter } from "./HintRouter.js"
import { Inbox, join } from "./Inbox.js"

/** The actions in one read by key, and in one message of a stream. Flyte's messages hold as many. */
export const actionsPerBatch = 1_000

/** How many recent revisions are kept to recognise a state that was hinted twice. */
const rememberedRevisions = 20_000

type OnRows = (rows: ReadonlyArray<ActionRow>) => void

const rowKey = (row: ActionRow) => actionKey({ ...row, run: row.run_name })

/** Re-reads hinted rows. */
const refreshing = (reader: ActionReader["Type"], onRows: OnRows): Reads => ({
  batchSize: actionsPerBatch,
  refresh: (ids) => Effect.map(reader.rows(ids), (rows) => onRows(rows.filter((row) => row !== undefined)))
})

/** Re-reads hinted rows, and polls for those written since the last poll. The first poll of a run gives all of it. */
export const polling = (
  reader: ActionReader["Type"],
  of: RunId | "runs",
  onRows: OnRows,
  start?: Mark
): Reads & Required<Pick<Reads, "poll">> => {
  let last = start
  return {
    ...refreshing(reader, onRows),
    poll: (afterGap) =>
      Effect.gen(function* () {
        const now = yield* reader.mark()
        const since = last ?? now
        const isContinuous = !afterGap && (since.sequence ?? 0) <= (now.sequence ?? 0)
        onRows(yield* reader.writtenSince(of, isContinuous ? since : { ...since, sequence: undefined }))
        last = now
      })
  }
}

/** Passes on each revision of a row once. */
const distinct = (onRow: (key: string, row: ActionRow) => void): OnRows => {
  const seen = new LRUCache<string, string>({ max: rememberedRevisions })
  return (rows) => {
    for (const row of rows) {
      const key = rowKey(row)
      if (seen.get(key) !== row.revision) onRow(key, row)
      seen.set(key, row.revision)
    }
  }
}

/** Every hinted change, in its latest state. */
export const changes = (
  hints: HintRouter
): Effect.Effect<Stream.Stream<Action, QueryError>, never, ActionReader | Scope.Scope> =>
  Effect.gen(function* () {
    const reader = yield* ActionReader
    const feed = yield* RcRef.make({
      acquire: Effect.gen(function* () {
        const inboxes = new Set<Inbox<ActionRow>>()
        const onRows = distinct((key, row) => inboxes.forEach((inbox) => inbox.put(key, row)))
        const onOverflow = () => inboxes.forEach((inbox) => inbox.overflow())
        yield* hints("all", yield* follow({ ...refreshing(reader, onRows), onOverflow }))
        return inboxes
      })
    })
    return RcRef.get(feed).pipe(
      Effect.flatMap((inboxes) => join(inboxes, new Inbox<ActionRow>(maxBacklog))),
      Effect.map((inbox) => Stream.mapConcat(inbox.batches(actionsPerBatch), (rows) => rows.map(actionOf))),
      Stream.unwrapScoped
    )
  })

/** The first page of a list of runs, and then each run that changes and meets the list's conditions. */
export const runs = (
  hints: HintRouter
): Effect.Effect<
  (plan: ListPlan) => Stream.Stream<ReadonlyArray<Action>, QueryError>,
  never,
  ActionReader | Scope.Scope
> =>
  Effect.gen(function* () {
    const reader = yield* ActionReader
    const feed = yield* RcRef.make({
      acquire: Effect.gen(function* () {
        const watchers = new Set<{ readonly plan: ListPlan; readonly inbox: Inbox<ActionRow> }>()
        const onRows = distinct((key, row) => {
          if (row.parent_action_name !== undefined) return
          for (const { inbox, plan } of watchers) {
            if (plan.conditions.every((condition) => meets(row, condition))) inbox.put(key, row)
          }
        })
        const onHint = yield* follow(polling(reader, "runs", onRows, yield* reader.mark()))
        // A root with an unusual name is left to the poll, which spares re-reading every child of every run.
        yield* hints("all", (id: ActionId | undefined) => (id === undefined || id.name === rootName) && onHint(id))
        return watchers
      })
    })
    return (plan) =>
      Stream.unwrapScoped(
        Effect.gen(function* () {
          const { inbox } = yield* join(yield* RcRef.get(feed), { plan, inbox: new Inbox<ActionRow>(maxBacklog) })
          const rows = yield* reader.list(plan)
          const listed = new Map(rows.slice(0, plan.limit).map((row) => [rowKey(row), row]))
          // A shared read may be of the listed state, or of one before it.
          const isNews = (row: ActionRow) => {
            const shown = listed.get(rowKey(row))
            return shown === undefined || (shown.revision !== row.revision && !isBefore(row, shown))
          }
          const updates = Stream.map(inbox.batches(actionsPerBatch), (rows) => rows.filter(isNews).map(actionOf))
          return Stream.concat(Stream.succeed(pageOf(plan, rows).actions), updates)
        })
      ).pipe(Stream.filter((actions) => actions.length > 0))
  })

const isBefore = (row: ActionRow, other: ActionRow) =>
  row.updated_at < other.updated_at && advances(actionOf(row), actionOf(other))
