import { Duration, Effect, type Scope } from "effect"

/** How often token and certificate files are read again. */
const defaultReloadInterval = Duration.seconds(1)

/**
 * Runs `load` now, and again at each interval. Polling by path follows Kubernetes' symlink swap, which a file watcher
 * misses. Only the first failure is fatal; a later one runs `onFailure` and is logged once.
 */
export const keepLoaded = <E extends { readonly message: string }>(options: {
  readonly load: Effect.Effect<void, E>
  readonly interval: Duration.DurationInput | undefined
  /** What a failure means for users, for the log. */
  readonly consequence: string
  readonly onFailure?: () => void
}): Effect.Effect<void, E, Scope.Scope> => {
  let lastProblem: string | undefined
  const reload = options.load.pipe(
    // A file may be caught half written.
    Effect.orElse(() => Effect.delay(options.load, "50 millis")),
    Effect.matchEffect({
      onSuccess: () => Effect.sync(() => (lastProblem = undefined)),
      onFailure: ({ message }) => {
        options.onFailure?.()
        if (message === lastProblem) return Effect.void
        lastProblem = message
        return Effect.logWarning(`${message}; ${options.consequence}`)
      }
    })
  )
  const poll = Effect.forever(Effect.delay(reload, options.interval ?? defaultReloadInterval))
  return Effect.zipLeft(options.load, Effect.forkScoped(Effect.interruptible(poll)))
}
