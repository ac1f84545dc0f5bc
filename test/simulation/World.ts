import { HashMap, Logger, Utils } from "effect"
import { epoch } from "../support/Records.js"
import { VirtualTime } from "./VirtualTime.js"

/** All that can go wrong. Each seed draws its own half, so that no fault is always hidden by another. */
export const faults = [
  "service outage",
  "database outage",
  "rejection",
  "lost request",
  "lost reply",
  "late write",
  "duplicate",
  "reordering",
  "defect",
  "cluster error",
  "watch gap",
  "watch lag",
  "disconnect",
  "compaction",
  "delete",
  "reused name",
  "crash",
  "restart",
  "restore",
  "second replica",
  "Flyte write",
  "lost hint",
  "dropped stream",
  "fiber order"
] as const
export type Fault = (typeof faults)[number]

/** What faults lead to. These are counted too, to show that the runs get that far. */
export const consequences = [
  "410",
  "delete with the guard off",
  "delete with the guard on",
  "delete refused by the guard",
  "row lost",
  "row set back by Flyte",
  "re-record",
  "presumed end",
  "receipt",
  "stream ended"
] as const

/** Each case in which a promise does not hold. A checker may let nothing else pass. */
export const excuses = {
  "presumed end yields": "a presumed ABORTED is replaced by the true end",
  "failure reopened": "a later attempt, of a new object with the same name, reopens a FAILED or TIMED_OUT row",
  "receipt overtaken":
    "a restore, Flyte or a namesake undid the final row between the watcher's read of it and the patch",
  "forgotten object": "a watch that lags tells of a deleted object that a sweep has already closed and forgotten",
  "parent ahead": "a live parent shows RUNNING before its TaskAction does, in any attempt",
  "run list restored": "an open watchRuns does not show a row that a restore changed until it is next written",
  "end time by Flyte": "Flyte ended the row first, with the time of its write",
  "name reused": "the row keeps the end, or the later attempt, of another object with the same name",
  "end unseen": "the object is gone, and no running watcher learnt its end since the row was last undone: presumed",
  "never seen": "the object is gone, and no running watcher learnt of it since the row was last undone: no row",
  "no origin": "as for the last, and the database has no note of where the row came from: it stays open"
} as const
export type Excuse = keyof typeof excuses

/** The six promises, then the watcher's memory, and that it never dies of a bug. */
export const checkers = [
  "durable",
  "converges",
  "final",
  "receipt",
  "re-record",
  "streams",
  "memory",
  "no defect"
] as const
export type Checker = (typeof checkers)[number]

/** The longest that a request or an answer is under way. */
export const longestDelay = 4_000

/** The message of the defects that are injected. Any other is a bug. */
export const injectedDefect = "injected defect"

/** One seed's time, chance and findings. */
export class World {
  readonly time: VirtualTime
  readonly counts = new Map<string, number>()
  readonly trace: Array<string> = []
  violation: { readonly checker: Checker; readonly message: string } | undefined
  /** Once true, no fault starts and no TaskAction changes. */
  isCalm = false
  private readonly random: Utils.PCGRandom
  private readonly enabled: ReadonlySet<Fault>
  private readonly isTracing: boolean

  constructor(seed: number, isTracing: boolean) {
    this.isTracing = isTracing
    this.random = new Utils.PCGRandom(seed)
    this.enabled = new Set(faults.filter((fault) => this.chance(fault === "delete" ? 0.85 : 0.5)))
    const logger = Logger.make(({ annotations, logLevel, message }) => {
      const line = () => `${logLevel.label} ${message} ${JSON.stringify(Object.fromEntries(annotations))}`
      this.log(line)
      const isDefect = logLevel.label === "ERROR" || HashMap.some(annotations, (value) => value === "Defect")
      if (isDefect && !line().includes(injectedDefect)) this.fail("no defect", line())
    })
    const shuffles = this.strikes("fiber order", 1)
    this.time = new VirtualTime(seed, logger, (count) => (shuffles && count > 1 ? this.between(0, count - 1) : 0))
    this.log(() => `faults: ${[...this.enabled].join(", ")}`)
  }

  chance(probability: number): boolean {
    return this.random.number() < probability
  }

  between(min: number, max: number): number {
    return min + this.random.integer(max - min + 1)
  }

  pick<A>(choices: ReadonlyArray<A>): A {
    return choices[this.between(0, choices.length - 1)]
  }

  /** A time of up to `max` milliseconds, often far less, so that races are common. */
  pause(max: number): number {
    return this.between(0, Math.ceil(max / this.pick([1, 1, 10, 100])))
  }

  /** Whether the fault happens now. If so, it is counted. */
  strikes(fault: Fault, probability: number): boolean {
    if (this.isCalm || !this.enabled.has(fault) || !this.chance(probability)) return false
    this.count(fault)
    return true
  }

  count(what: Fault | Excuse | (typeof consequences)[number]): void {
    this.counts.set(what, (this.counts.get(what) ?? 0) + 1)
    this.log(() => `* ${what}`)
  }

  log(line: () => string): void {
    if (!this.isTracing || this.violation !== undefined) return
    this.trace.push(`${(((this.time?.now ?? epoch) - epoch) / 1000).toFixed(3).padStart(8)} ${line()}`)
  }

  fail(checker: Checker, message: string): void {
    this.log(() => `VIOLATION ${checker}: ${message}`)
    this.violation ??= { checker, message }
  }
}
