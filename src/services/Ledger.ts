import type { ActionId } from "../domain/ActionId.js"
import { advances, isPresumed, isTerminal, type Phase } from "../domain/Phase.js"
import type { TaskAction } from "../domain/TaskAction.js"

/** What the watcher remembers of one Kubernetes object. Once all is reported this holds no snapshot, and is small. */
export interface Entry {
  readonly uid: string
  readonly name: string
  readonly id: ActionId
  /** The furthest state seen, whether reported or not. */
  phase: Phase
  attempts: number
  cacheStatus: number
  endedAt: number | undefined
  /** The state is an ABORTED that a sweep presumed, and yields to the true end. */
  presumed: boolean
  /** The latest snapshot. Dropped only when that very snapshot is acknowledged. */
  unreported: TaskAction | undefined
  /** When the entry last went from reported to unreported. */
  unreportedSince: number
  /** The run service has acknowledged a write of the action, or shown its row. */
  hasRow: boolean
  /** The run service knows that this cluster and namespace report the action. */
  hasOrigin: boolean
  /** The object is deleted, and the entry goes once its last snapshot is acknowledged. */
  isGone: boolean
  /** The last pass of the sweep during which the object was known to exist. */
  seenInPass: number
  /** The last pass of the sweep during which a write was acknowledged. */
  writtenInPass: number
}

/** The exact set of TaskActions that the watcher knows, by UID. It is bounded by the live and the unreported ones. */
export class Ledger {
  private readonly entries = new Map<string, Entry>()
  /** In the order in which they became unreported. */
  readonly unreported = new Set<Entry>()
  /** Counts the sweep's passes, the one that is running included. */
  pass = 0
  /** While a list runs, the UIDs that were deleted meanwhile. Its pages may still show them. */
  goneDuringList: Set<string> | undefined
  /** The identity of the cluster and namespace, once it is known. */
  source: string | undefined

  get size(): number {
    return this.entries.size
  }

  get(uid: string): Entry | undefined {
    return this.entries.get(uid)
  }

  /** The entry of a TaskAction that exists now. */
  track({ id, name, status, uid }: TaskAction): Entry {
    let entry = this.entries.get(uid)
    if (entry === undefined) {
      const { attempts, cacheStatus = 0, endedAt, phase } = status
      entry = {
        uid,
        name,
        id,
        phase,
        attempts,
        cacheStatus,
        endedAt,
        presumed: false,
        unreported: undefined,
        unreportedSince: 0,
        hasRow: false,
        hasOrigin: false,
        isGone: false,
        seenInPass: 0,
        writtenInPass: -1
      }
      this.entries.set(uid, entry)
    }
    entry.seenInPass = this.pass
    return entry
  }

  /** Whether a snapshot says something that has not been seen before. */
  isNews(entry: Entry, { status }: TaskAction): boolean {
    if (!entry.hasRow && entry.unreported === undefined) return true
    if (advances(entry, status)) return true
    return !advances(status, entry) && entry.cacheStatus === 0 && (status.cacheStatus ?? 0) !== 0
  }

  /** Holds a snapshot until it is acknowledged, unless the one held is further on. */
  hold(entry: Entry, action: TaskAction, now: number): void {
    if (entry.unreported === undefined) entry.unreportedSince = now
    else if (advances(action.status, entry.unreported.status)) return
    entry.unreported = action
    entry.phase = action.status.phase
    entry.attempts = action.status.attempts
    entry.cacheStatus = action.status.cacheStatus ?? 0
    entry.endedAt = action.status.endedAt
    entry.presumed = isPresumed(action.status.phase, action.status.abortReason)
    this.unreported.add(entry)
  }

  /** Notes that a snapshot is committed. A newer one that arrived meanwhile stays unreported. */
  acknowledge(entry: Entry, action: TaskAction, withOrigin: boolean, now: number): void {
    entry.hasRow = true
    entry.hasOrigin = withOrigin
    entry.writtenInPass = this.pass
    this.unreported.delete(entry)
    if (entry.unreported === action) {
      entry.unreported = undefined
      if (entry.isGone) this.entries.delete(entry.uid)
    } else {
      entry.unreportedSince = now
      this.unreported.add(entry)
    }
  }

  /** Notes that the object no longer exists. */
  markGone(entry: Entry): void {
    entry.isGone = true
    this.goneDuringList?.add(entry.uid)
    if (entry.unreported === undefined) this.entries.delete(entry.uid)
  }

  /** The objects that the running pass has not met, in its list or in the watch. */
  unseen(): Array<Entry> {
    const unseen: Array<Entry> = []
    for (const entry of this.entries.values()) if (entry.seenInPass < this.pass && !entry.isGone) unseen.push(entry)
    return unseen
  }

  /** Whether a live action still has to be reported with its origin, so that its row is closed if it vanishes. */
  lacksOrigin(entry: Entry): boolean {
    return this.source !== undefined && !entry.hasOrigin && !isTerminal(entry.phase)
  }
}
