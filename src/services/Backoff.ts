import { type Duration, Schedule } from "effect"

/** Doubles from 250 ms up to a cap, with jitter so that replicas do not move in step. It never gives up. */
export const backoffUpTo = (cap: Duration.DurationInput): Schedule.Schedule<unknown> =>
  Schedule.exponential("250 millis").pipe(Schedule.union(Schedule.spaced(cap)), Schedule.jittered)

/** For cheap probes of something that is down. The cap bounds how long a recovery goes unnoticed. */
export const probing = backoffUpTo("3 seconds")
