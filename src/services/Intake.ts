import { Effect, Either, Metric, type Scope } from "effect"
import { isMendable } from "../domain/Comparison.js"
import { advances } from "../domain/Phase.js"
import type { ReceiptMode } from "../domain/Receipt.js"
import { asDeleted, asVanished, decodeTaskAction, type TaskAction } from "../domain/TaskAction.js"
import { hasReadableSpec } from "../domain/TaskActionRecord.js"
import type { Cluster } from "./Cluster.js"
import type { Compared } from "./ComparePage.js"
import * as FailureLog from "./FailureLog.js"
import { type Entry, Ledger } from "./Ledger.js"
import * as Metrics from "./Metrics.js"
import * as Promotion from "./Promotion.js"
import * as Receipts from "./Receipts.js"
import * as Reporter from "./Reporter.js"
import type { RunService } from "./RunService.js"

/** More unreported actions than this are a backlog, to which receipts give way, as they do to a list. */
const busyBacklog = 500

/** Where the watch and the sweep bring what they see. It decides what needs reporting; no call here waits. */
export interface Intake {
  readonly ledger: Ledger
  /** Decodes objects. What cannot be read is counted and logged, and an object with no identity is `undefined`. */
  readonly read: (objects: ReadonlyArray<unknown>) => Effect.Effect<ReadonlyArray<TaskAction | undefined>>
  /** The object exists in this state. */
  readonly changed: (action: TaskAction) => void
  /** The object was deleted in this state. */
  readonly deleted: (action: TaskAction) => void
  /** The object was listed and compared with its row. Says whether the verdict stands, or a write overtook it. */
  readonly compared: (comparison: Compared) => boolean
  /** The object exists in this state, and its row has changed under it. */
  readonly reportAgain: (action: TaskAction) => void
  /** The object went away unseen. */
  readonly vanished: (entry: Entry) => void
  readonly awaitRoom: Effect.Effect<void>
}

/** Starts the reporter, with promotion and receipts behind it. */
export const make = (options: {
  readonly shards: number
  readonly receipt: ReceiptMode
}): Effect.Effect<Intake, never, Cluster | RunService | Scope.Scope> =>
  Effect.gen(function* () {
    const clock = yield* Effect.clock
    const ledger = new Ledger()
    const log = FailureLog.make("decoder", "A TaskAction is not wholly readable")
    const noteUnreadable = (problem: { readonly _tag: string; readonly message: string }) =>
      Effect.zipRight(Metric.increment(Metrics.unreadable), log.failed(problem))
    const receipts = yield* Receipts.make({
      mode: options.receipt,
      isBusy: () => ledger.goneDuringList !== undefined || ledger.unreported.size > busyBacklog
    })
    const promoteParentOf = yield* Promotion.make
    const reporter = yield* Reporter.make({
      ledger,
      shards: options.shards,
      onAcknowledged: (entry, action, how) => {
        if (!entry.isGone) {
          if (how === "recorded") promoteParentOf(action)
          receipts.request(action)
        }
        return how === "updated" || hasReadableSpec(action)
          ? Effect.void
          : noteUnreadable({ _tag: "UnreadableSpec", message: `TaskAction ${JSON.stringify(action.name)}: its spec` })
      }
    })

    const read = (objects: ReadonlyArray<unknown>) =>
      Effect.suspend(() => {
        const decoded = objects.map(decodeTaskAction)
        const problems = decoded.flatMap((result) => {
          if (Either.isLeft(result)) return [result.left]
          const { name, problems } = result.right
          if (problems.length === 0) return []
          return [{ _tag: "UnreadableField", message: `TaskAction ${JSON.stringify(name)}: ${problems.join(", ")}` }]
        })
        return Effect.as(Effect.forEach(problems, noteUnreadable), decoded.map(Either.getOrUndefined))
      })

    const forget = (entry: Entry) => {
      receipts.cancel(entry.uid)
      ledger.markGone(entry)
    }

    const changed = (action: TaskAction) => {
      const entry = ledger.track(action)
      if (ledger.isNews(entry, action)) reporter.submit(entry, action)
    }

    // Reported even if nothing has changed: this is the last moment at which a lost row can be made again.
    const deleted = (action: TaskAction) => {
      const entry = ledger.track(action)
      reporter.submit(entry, asDeleted(action, clock.unsafeCurrentTimeMillis()))
      forget(entry)
    }

    const compared = ({ action, row, verdict }: Compared) => {
      const entry = ledger.track(action)
      // A write that is on its way, or was made since this pass began, is newer than the comparison.
      if (entry.unreported !== undefined || entry.writtenInPass === ledger.pass || advances(action.status, entry)) {
        changed(action)
        return false
      }
      entry.hasRow ||= row !== undefined
      const isWrong = isMendable(verdict)
      if (isWrong || ledger.isNews(entry, action) || ledger.lacksOrigin(entry)) reporter.submit(entry, action)
      else receipts.request(action)
      // A row that this process had written and that is now missing is counted by the re-record.
      if (isWrong && !(verdict === "missing" && entry.hasRow)) Metrics.rowsHealed.unsafeUpdate(1, [])
      return true
    }

    const vanished = (entry: Entry) => {
      if (entry.unreported) reporter.submit(entry, asVanished(entry.unreported, clock.unsafeCurrentTimeMillis()))
      forget(entry)
    }

    const reportAgain = (action: TaskAction) => reporter.submit(ledger.track(action), action)

    return { ledger, read, changed, deleted, compared, reportAgain, vanished, awaitRoom: reporter.awaitRoom }
  })
