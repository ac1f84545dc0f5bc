import { Effect, Exit, Fiber, FiberId, type Scope } from "effect"

/** Fails an effect that takes too long, after interrupting it. */
export type Deadline<Late> = <A, E>(effect: Effect.Effect<A, E>) => Effect.Effect<A, E | Late>

/** One time limit for many effects, kept by one fiber. `Effect.timeout` races two for each, a fifth of a small read. */
export const makeDeadline = <Late>(
  millis: number,
  onLate: () => Late
): Effect.Effect<Deadline<Late>, never, Scope.Scope> =>
  Effect.gen(function* () {
    const clock = yield* Effect.clock
    // Unlike the time of day, this is never set.
    const nowMillis = () => Number(clock.unsafeCurrentTimeNanos() / 1_000_000n)
    /** Oldest first. */
    const dueAt = new Map<Fiber.RuntimeFiber<unknown, unknown>, number>()

    const interruptLate = Effect.suspend(() => {
      const now = nowMillis()
      for (const [fiber, due] of dueAt) {
        if (due > now) return Effect.sleep(due - now)
        dueAt.delete(fiber)
        fiber.unsafeInterruptAsFork(FiberId.none)
      }
      return Effect.sleep(millis)
    })
    yield* interruptLate.pipe(Effect.forever, Effect.interruptible, Effect.forkScoped)

    return <A, E>(effect: Effect.Effect<A, E>) =>
      Effect.uninterruptibleMask((restore) =>
        Effect.flatMap(Effect.fork(Effect.interruptible(effect)), (fiber) => {
          dueAt.set(fiber, nowMillis() + millis)
          return Effect.matchCauseEffect(restore(fiber.await), {
            onSuccess: (exit): Effect.Effect<A, E | Late> =>
              dueAt.delete(fiber) || Exit.isSuccess(exit) ? exit : Effect.failSync(onLate),
            onFailure: (cause) => {
              dueAt.delete(fiber)
              return Effect.zipRight(Fiber.interrupt(fiber), Effect.failCause(cause))
            }
          })
        })
      )
  })
