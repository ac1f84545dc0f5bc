import { Data, Effect, RcMap, type Scope, Stream } from "effect"
import type { Action } from "../../domain/Action.js"
import { rootName, type RunId } from "../../domain/ActionId.js"
import { actionOf, type ActionRow } from "../../domain/ActionRow.js"
import { ActionTree, type TreeEntry, type TreeFilter } from "../../domain/ActionTree.js"
import type { QueryError } from "../../domain/Errors.js"
import { ActionReader } from "../ActionReader.js"
import { follow } from "./Follower.js"
import type { HintRouter } from "./HintRouter.js"
import { Inbox } from "./Inbox.js"
import { actionsPerBatch, polling } from "./RowFeeds.js"

/** A tree, and the names that each of its watchers has yet to be sent. */
interface View {
  readonly tree: ActionTree
  readonly inboxes: Set<Inbox<string>>
}

/** Keeps one copy of a run, and one tree for each filter that it is watched with. */
const followRun = (reader: ActionReader["Type"], hints: HintRouter, run: RunId) =>
  Effect.gen(function* () {
    const known = new Map<string, { readonly action: Action; readonly revision: string }>()
    const views = new Map<string, View>()

    const onRows = (rows: ReadonlyArray<ActionRow>) => {
      const changed = rows
        .filter((row) => known.get(row.name)?.revision !== row.revision)
        .sort((a, b) => a.created_at - b.created_at)
        .map((row) => {
          const action = actionOf(row)
          known.set(row.name, { action, revision: row.revision })
          return action
        })
      for (const { inboxes, tree } of views.values()) {
        for (const name of tree.apply(changed)) inboxes.forEach((inbox) => inbox.put(name, name))
      }
    }

    const reads = polling(reader, run, onRows)
    let isLoaded = false
    const onHint = yield* follow({
      ...reads,
      // A hinted row must not go out ahead of the whole run, with counts that are short. The load will read it.
      refresh: (ids) => (isLoaded ? reads.refresh(ids) : Effect.void),
      poll: (afterGap) => Effect.map(reads.poll(afterGap), () => void (isLoaded = true))
    })
    yield* hints(run, onHint)

    const open = (filter: TreeFilter): View => {
      const tree = new ActionTree(filter)
      tree.apply(Array.from(known.values(), ({ action }) => action))
      return { tree, inboxes: new Set() }
    }

    return (filter: TreeFilter) => {
      const key = JSON.stringify(filter)
      return Effect.acquireRelease(
        Effect.sync(() => {
          const view = views.get(key) ?? open(filter)
          const inbox = new Inbox<string>()
          views.set(key, view)
          view.inboxes.add(inbox)
          for (const name of view.tree.visible()) inbox.put(name, name)
          return { ...view, inbox }
        }),
        ({ inbox, inboxes }) => Effect.sync(() => inboxes.delete(inbox) && inboxes.size === 0 && views.delete(key))
      )
    }
  })

/** The root of a large run with its counts, which the database gives long before it has given every row. */
const preview = (reader: ActionReader["Type"], run: RunId): Stream.Stream<ReadonlyArray<TreeEntry>> =>
  Effect.all([reader.rows([{ ...run, name: rootName }]), reader.countPhases(run)], { concurrency: 2 }).pipe(
    Effect.map(([[root], descendants]) => {
      const isLarge = Object.values(descendants).reduce((sum, count) => sum + count, 0) >= actionsPerBatch
      return root && root.parent_action_name === undefined && isLarge
        ? Stream.succeed([{ action: actionOf(root), meetsFilter: true, descendants }])
        : Stream.empty
    }),
    Effect.orElseSucceed(() => Stream.empty),
    Stream.unwrap
  )

/** A run's tree: every entry in the view, parents first, and then those that change. */
export const make = (
  hints: HintRouter
): Effect.Effect<
  (run: RunId, filter: TreeFilter) => Stream.Stream<ReadonlyArray<TreeEntry>, QueryError>,
  never,
  ActionReader | Scope.Scope
> =>
  Effect.gen(function* () {
    const reader = yield* ActionReader
    const runs = yield* RcMap.make({ lookup: (run: RunId) => followRun(reader, hints, run) })
    return ({ domain, project, run }, filter) => {
      const id = Data.struct({ project, domain, run })
      const entries = RcMap.get(runs, id).pipe(
        Effect.flatMap((watch) => watch(filter)),
        Effect.map(({ inbox, tree }) =>
          Stream.map(inbox.batches(actionsPerBatch), (names) => names.flatMap((name) => tree.entry(name) ?? []))
        ),
        Stream.unwrapScoped
      )
      const isFiltered = filter.name !== "" || filter.phases.length > 0
      return Stream.unwrap(
        Effect.map(RcMap.has(runs, id), (isFollowed) =>
          isFollowed || isFiltered ? entries : Stream.concat(preview(reader, id), entries)
        )
      )
    }
  })
