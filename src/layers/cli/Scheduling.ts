import { Scheduler } from "effect"

/**
 * One queue for all fibers. Effect's default gives each its own, in a WeakMap, to keep their `AsyncLocalStorage` apart.
 * The command uses none, and with a fiber for each request those queues keep the collector busy.
 */
export const sharedScheduler: Scheduler.Scheduler = Scheduler.make((task, priority) =>
  Scheduler.defaultScheduler.scheduleTask(task, priority)
)
