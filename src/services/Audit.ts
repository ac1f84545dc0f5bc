import { Array as Arr, Clock, Data, Duration, Effect, Either, Stream } from "effect"
import { type ActionId, actionKey, actionPath } from "../domain/ActionId.js"
import { Limits } from "../domain/Limits.js"
import { isTerminal } from "../domain/Phase.js"
import { decodeTaskAction, type TaskAction } from "../domain/TaskAction.js"
import { type Difference, differs, findingOf, lookAgain, repair } from "./AuditFindings.js"
import { confirmOrphans, readOpenRows } from "./AuditOrphans.js"
import type { AuditReport, Finding, Notice } from "./AuditReport.js"
import { Cluster, type ListPage } from "./Cluster.js"
import { comparePage } from "./ComparePage.js"
import { RunService } from "./RunService.js"

/** An object to examine, or why a part of a dump gave none. */
export type Item = { readonly object: unknown; readonly position?: string } | Notice

/** At most `Limits.actionsPerCheck` items. `done` is the share of the input read so far, if its size is known. */
export interface ItemPage {
  readonly items: ReadonlyArray<Item>
  readonly done?: number | undefined
}

/** The settings of any audit. */
export interface AuditOptions {
  /** Mend what the TaskActions prove. Without it and `closeOrphansAfter`, nothing is written. */
  readonly repair?: boolean | undefined
  /** Called after each page. */
  readonly onProgress?: ((examined: number, done: number | undefined) => Effect.Effect<void>) | undefined
}

/** The settings of a cluster's audit. */
export interface ClusterAuditOptions extends AuditOptions {
  /** How long a difference must last to be a finding. */
  readonly settle?: Duration.DurationInput | undefined
  /** Close the open rows that have no TaskAction and started at least this long ago. */
  readonly closeOrphansAfter?: Duration.DurationInput | undefined
}

/** A healthy watcher reports a change within milliseconds. */
const defaultSettle = Duration.seconds(2)

/** The pages whose differences wait for their second look while the list goes on. */
const pagesSettling = 12

class NothingListed extends Data.TaggedError("NothingListed") {
  override readonly message =
    "no row was closed: the namespace has no TaskAction and cannot be read, so its name may be wrong"
}

/** What an audit has found so far. It keeps the ids of findings and of parents, and no TaskAction. */
const makeTally = (options: AuditOptions) => {
  const counts = { examined: 0, inFlight: 0 }
  const findings = new Map<string, Finding>()
  const notices: Array<Notice> = []
  const parents = new Map<string, { readonly id: ActionId; readonly child: string }>()
  const add = (finding: Finding) => void findings.set(actionKey(finding.id), finding)

  const read = (item: Item): ReadonlyArray<TaskAction> => {
    const note = (kind: Notice["kind"], message: string) => notices.push({ kind, position: item.position, message })
    const decoded: Either.Either<TaskAction, { readonly message: string }> =
      "object" in item ? decodeTaskAction(item.object) : Either.left(item)
    if (Either.isLeft(decoded)) {
      note("kind" in item ? item.kind : "unreadable", decoded.left.message)
      return []
    }
    const { definition, id, problems } = decoded.right
    if (problems.length > 0) note("partlyRead", `${actionPath(id)} has malformed ${Arr.dedupe(problems).join(", ")}`)
    if (definition.parent !== undefined) {
      const parent = { ...id, name: definition.parent }
      parents.set(actionKey(parent), { id: parent, child: id.name })
    }
    // The spec is most of a TaskAction, and only a repair needs it.
    const withoutSpec = { ...decoded.right, definition: { ...definition, encodedSpec: undefined } }
    return [options.repair === true ? decoded.right : withoutSpec]
  }

  /** A parent that has a TaskAction and no row is a finding already. */
  const checkParents = Effect.gen(function* () {
    const runs = yield* RunService
    const unexplained = [...parents].filter(([key]) => !findings.has(key)).map(([, parent]) => parent)
    for (const batch of Arr.chunksOf(unexplained, Limits.actionsPerCheck)) {
      const rows = yield* runs.check(batch.map(({ id }) => id))
      for (const parent of batch.filter((_, index) => rows[index] === undefined)) {
        add({ kind: "missingParent", ...parent })
      }
    }
  })

  return {
    add,
    checkParents,
    examine: ({ done, items }: ItemPage) =>
      Effect.tap(comparePage(items.flatMap(read)), (compared) => {
        counts.examined += compared.length
        return options.onProgress?.(counts.examined, done)
      }),
    /** Takes the differences that were confirmed, of so many suspected. */
    conclude: (suspected: number, confirmed: ReadonlyArray<Difference>, source?: string) =>
      Effect.gen(function* () {
        counts.inFlight += suspected - confirmed.length
        const found = options.repair === true ? yield* repair(confirmed, source) : confirmed.map(findingOf)
        found.forEach(add)
      }),
    report: (error?: { readonly message: string }): AuditReport => ({
      ...counts,
      findings: [...findings.values()],
      notices,
      error: error?.message
    })
  }
}

const itemPages = <E>(list: Stream.Stream<ListPage & { readonly remaining?: number | undefined }, E>) =>
  Stream.mapAccum(list, 0, (before, { objects, remaining }): [number, ItemPage] => {
    const listed = before + objects.length
    const done = remaining === undefined ? undefined : listed / (listed + remaining)
    return [listed, { items: objects.map((object) => ({ object })), done }]
  })

/** Compares every TaskAction with its row, and every open row with the cluster. A failure ends up in the report. */
export const auditCluster = (
  options: ClusterAuditOptions = {}
): Effect.Effect<AuditReport, never, Cluster | RunService> =>
  Effect.suspend(() => {
    const tally = makeTally(options)
    const settleMillis = Duration.toMillis(options.settle ?? defaultSettle)
    return Effect.gen(function* () {
      const cluster = yield* Cluster
      const source = yield* cluster.identity
      // Read before the list, so that no row is a candidate whose TaskAction is simply newer than the list.
      const unaccounted = yield* readOpenRows
      yield* itemPages(cluster.list).pipe(
        Stream.mapEffect(tally.examine),
        Stream.tap((page) => Effect.sync(() => page.forEach(({ action }) => unaccounted.delete(actionKey(action.id))))),
        Stream.map((page) => page.filter(differs)),
        Stream.filter((suspects) => suspects.length > 0),
        Stream.mapEffect((suspects) => Effect.map(Clock.currentTimeMillis, (seenAt) => ({ suspects, seenAt }))),
        Stream.buffer({ capacity: pagesSettling }),
        Stream.runForEach(({ seenAt, suspects }) =>
          Effect.gen(function* () {
            yield* Effect.sleep(Math.max(0, seenAt + settleMillis - (yield* Clock.currentTimeMillis)))
            yield* tally.conclude(suspects.length, yield* lookAgain(suspects), source)
          })
        )
      )
      yield* tally.checkParents
      if (unaccounted.size === 0) return
      // The API server lists a namespace that does not exist as an empty one.
      const isUnproven = source === undefined && tally.report().examined === 0
      if (options.closeOrphansAfter !== undefined && isUnproven) return yield* new NothingListed()
      yield* Effect.sleep(settleMillis)
      yield* confirmOrphans(unaccounted.values(), options.closeOrphansAfter, tally.add)
    }).pipe(Effect.match({ onSuccess: () => tally.report(), onFailure: tally.report }))
  })

/** A row that is ahead of an unfinished TaskAction has only moved on since the dump was taken. */
const isNewerThanDump = ({ action, verdict }: Difference) =>
  verdict === "conflicting" && !isTerminal(action.status.phase)

/** Compares the TaskActions of a dump with their rows. A dump may be partial, so it makes no row an orphan. */
export const auditDump = <E extends { readonly message: string }, R>(
  pages: Stream.Stream<ItemPage, E, R>,
  options: AuditOptions = {}
): Effect.Effect<AuditReport, never, RunService | R> =>
  Effect.suspend(() => {
    const tally = makeTally(options)
    return Stream.runForEach(pages, (page) =>
      Effect.flatMap(tally.examine(page), (compared) => {
        const suspects = compared.filter(differs)
        return tally.conclude(
          suspects.length,
          suspects.filter((suspect) => !isNewerThanDump(suspect))
        )
      })
    ).pipe(
      Effect.zipRight(tally.checkParents),
      Effect.match({ onSuccess: () => tally.report(), onFailure: tally.report })
    )
  })
