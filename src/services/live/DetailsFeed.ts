import { Array, Effect, Either, RcRef, type Scope, Stream } from "effect"
import { type ActionId, actionKey } from "../../domain/ActionId.js"
import type { Snapshot } from "../../domain/ActionRow.js"
import type { QueryError } from "../../domain/Errors.js"
import { ActionReader, rootOf } from "../ActionReader.js"
import { follow } from "./Follower.js"
import type { HintRouter } from "./HintRouter.js"
import { Inbox } from "./Inbox.js"

const snapshotsPerRead = 100
const revisionsPerRead = 1_000

/** What a read found. Once a watcher has had a snapshot, it is told of no failure and no missing row. */
export type Reading = Either.Either<Snapshot | undefined, QueryError>

interface Watched {
  readonly id: ActionId
  /** Each watcher, and whether it has had a snapshot. */
  readonly watchers: Map<Inbox<Reading>, boolean>
  /** Not the snapshot itself: holding each until the next would have the collector copy them all. */
  latest?: { readonly name: string; readonly revision: string } | undefined
}

const makeHub = (reader: ActionReader["Type"], hints: HintRouter) =>
  Effect.gen(function* () {
    const watched = new Map<string, Watched>()

    const refresh = (ids: ReadonlyArray<ActionId>) => {
      // A watcher that joins during this read gets the next, so it never starts from a state older than its call.
      const entries = ids.flatMap((id) => watched.get(actionKey(id)) ?? [])
      const audiences = entries.map((entry) => [...entry.watchers])
      const deliver = (found: Either.Either<ReadonlyArray<Snapshot | undefined>, QueryError>) =>
        entries.forEach((entry, index) => {
          const reading = Either.map(found, (snapshots) => snapshots[index])
          const snapshot = Either.getOrUndefined(reading)
          const hasChanged = snapshot !== undefined && snapshot.revision !== entry.latest?.revision
          if (Either.isRight(reading))
            entry.latest = snapshot && { name: snapshot.details.id.name, revision: snapshot.revision }
          for (const [inbox, hasStarted] of audiences[index] ?? []) {
            if (!entry.watchers.has(inbox) || (hasStarted && !hasChanged)) continue
            entry.watchers.set(inbox, snapshot !== undefined)
            inbox.put("", reading)
          }
        })
      return reader
        .snapshots(entries.map(({ id }) => id))
        .pipe(Effect.either, Effect.tap(deliver), Effect.flatten, Effect.asVoid)
    }

    const poll = () =>
      Effect.forEach(
        Array.chunksOf(watched.values(), revisionsPerRead),
        (entries) =>
          Effect.map(reader.revisions(entries.map(({ id }) => id)), (revisions) =>
            entries.forEach(({ id, latest }, index) => revisions[index] !== latest?.revision && onHint(id))
          ),
        { discard: true }
      )

    const onHint: (id: ActionId | undefined) => void = yield* follow({ batchSize: snapshotsPerRead, refresh, poll })
    yield* hints("all", (id) => {
      if (id === undefined || watched.has(actionKey(id))) onHint(id)
      const root = id && watched.get(actionKey(rootOf(id)))
      if (root && (root.latest === undefined || root.latest.name === id.name)) onHint(root.id)
    })

    return (id: ActionId) =>
      Effect.acquireRelease(
        Effect.sync(() => {
          const entry: Watched = watched.get(actionKey(id)) ?? { id, watchers: new Map() }
          const inbox = new Inbox<Reading>()
          watched.set(actionKey(id), entry)
          entry.watchers.set(inbox, false)
          onHint(id)
          return { entry, inbox }
        }),
        ({ entry, inbox }) =>
          Effect.sync(() => {
            entry.watchers.delete(inbox)
            if (entry.watchers.size === 0) watched.delete(actionKey(id))
          })
      )
  })

/** Readings of an action, now and after each change. All watchers share their reads, which stop with the last. */
export const make = (
  hints: HintRouter
): Effect.Effect<(id: ActionId) => Stream.Stream<Reading, QueryError>, never, ActionReader | Scope.Scope> =>
  Effect.gen(function* () {
    const hub = yield* RcRef.make({ acquire: makeHub(yield* ActionReader, hints) })
    return (id) =>
      RcRef.get(hub).pipe(
        Effect.flatMap((watch) => watch(id)),
        Effect.map(({ inbox }) => Stream.flattenIterables(inbox.batches(1))),
        Stream.unwrapScoped
      )
  })
