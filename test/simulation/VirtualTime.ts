import {
  Clock,
  Duration,
  Effect,
  Exit,
  FiberRef,
  HashSet,
  type Logger,
  Random,
  Runtime,
  RuntimeFlags,
  Scheduler
} from "effect"
import { epoch } from "../support/Records.js"

interface Timer {
  readonly at: number
  readonly fire: () => void
}

/**
 * A test clock and the scheduler under it. `TestClock` waits on real timers to learn that all fibers rest, which costs
 * milliseconds for each sleep that it ends. This one runs the fibers itself, so it knows, and a whole seed is synchronous.
 */
export class VirtualTime {
  now = epoch
  /** Latest first. */
  private readonly timers: Array<Timer> = []
  private readonly tasks: Array<() => void> = []
  private readonly scheduler = Scheduler.make(
    (task) => void this.tasks.push(task),
    () => false
  )
  private readonly runtime: Runtime.Runtime<never>
  private readonly choose: (count: number) => number

  /** `choose` says which of the fibers that are ready runs next. */
  constructor(seed: number, logger: Logger.Logger<unknown, void>, choose: (count: number) => number) {
    const nanos = () => BigInt(this.now) * 1_000_000n
    const clock: Clock.Clock = {
      [Clock.ClockTypeId]: Clock.ClockTypeId,
      unsafeCurrentTimeMillis: () => this.now,
      unsafeCurrentTimeNanos: nanos,
      currentTimeMillis: Effect.sync(() => this.now),
      currentTimeNanos: Effect.sync(nanos),
      sleep: (duration) =>
        Effect.async((resume) => Effect.sync(this.after(Duration.toMillis(duration), () => resume(Effect.void))))
    }
    this.choose = choose
    this.runtime = Effect.runtime<never>().pipe(
      Effect.withClock(clock),
      Effect.withRandom(Random.make(seed)),
      Effect.locally(FiberRef.currentLoggers, HashSet.make(logger)),
      Effect.runSync,
      Runtime.disableRuntimeFlag(RuntimeFlags.RuntimeMetrics)
    )
  }

  /** Calls back later, and gives the way to cancel. */
  after(millis: number, fire: () => void): () => void {
    const timer = { at: this.now + Math.ceil(millis), fire }
    this.timers.splice(this.timers.findLastIndex(({ at }) => at > timer.at) + 1, 0, timer)
    return () => void (this.timers.includes(timer) && this.timers.splice(this.timers.indexOf(timer), 1))
  }

  fork<A, E>(effect: Effect.Effect<A, E>) {
    return Runtime.runFork(this.runtime)(effect, { scheduler: this.scheduler })
  }

  /** Runs an effect that takes no time. */
  exit<A, E>(effect: Effect.Effect<A, E>): Exit.Exit<A, E> {
    const fiber = this.fork(effect)
    if (fiber.unsafePoll() === null) this.settle()
    return fiber.unsafePoll() ?? Exit.die("an effect that should take no time is waiting")
  }

  run<A, E>(effect: Effect.Effect<A, E>): A {
    const exit = this.exit(effect)
    return Exit.isSuccess(exit) ? exit.value : Effect.runSync(exit)
  }

  /** Moves time on. Before each timer fires, every fiber has run until it waits. */
  advance(millis: number): void {
    const end = this.now + millis
    for (this.settle(); (this.timers.at(-1)?.at ?? Infinity) <= end; this.settle()) {
      const { at, fire } = this.timers.pop()
      this.now = at
      fire()
    }
    this.now = end
  }

  private settle() {
    while (this.tasks.length > 0) this.tasks.splice(this.choose(this.tasks.length), 1)[0]()
  }
}
