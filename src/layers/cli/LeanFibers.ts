import { Effect, RuntimeFlags, RuntimeFlagsPatch, Scheduler } from "effect"

/**
 * One queue for all fibers. Effect's default gives each its own, in a WeakMap, to keep their `AsyncLocalStorage` apart.
 * The command uses none, and with a fiber for each request those queues keep the collector busy.
 */
const sharedScheduler: Scheduler.Scheduler = Scheduler.make((task, priority) =>
  Scheduler.defaultScheduler.scheduleTask(task, priority)
)

/** Makes fibers cheaper: they share a queue, and Effect neither counts nor times them, which nothing here exports. */
export const withLeanFibers = <A, E>(effect: Effect.Effect<A, E>): Effect.Effect<A, E> =>
  effect.pipe(
    Effect.withScheduler(sharedScheduler),
    Effect.withRuntimeFlagsPatch(RuntimeFlagsPatch.disable(RuntimeFlags.RuntimeMetrics))
  )
