import { Duration, Schedule } from "effect"

/** Doubles from the first delay up to a cap, with jitter so that replicas do not move in step. It never gives up. */
export const backoffUpTo = (
  cap: Duration.DurationInput,
  first: Duration.DurationInput = "250 millis"
): Schedule.Schedule<unknown> =>
  Schedule.exponential(first).pipe(
    Schedule.union(Schedule.spaced(cap)),
    Schedule.jittered,
    // TestClock cannot give the time in nanoseconds once it has moved by a fraction of a millisecond.
    Schedule.modifyDelay((_, delay) => Math.round(Duration.toMillis(delay)))
  )

/** For cheap probes of something that is down. The cap bounds how long a recovery goes unnoticed. */
export const probing = backoffUpTo("3 seconds")
