/** Tells someone about each failed action. It names only services, so `app.ts` and the test run the same code. */
import { Context, Effect, Layer, Stream } from "effect"
import { actionPath, isFailure, RunQueries } from "flyte-recorder"

/** Where the news goes. */
export class Notifier extends Context.Tag("example/Notifier")<
  Notifier,
  { readonly send: (text: string) => Effect.Effect<void> }
>() {}

const notifyOfFailures = Effect.gen(function* () {
  const queries = yield* RunQueries
  const notifier = yield* Notifier
  yield* queries.changes.pipe(
    Stream.filter((action) => isFailure(action.phase)),
    Stream.runForEach(({ id }) =>
      queries.get(id).pipe(
        Effect.map(({ error }) => error?.message),
        Effect.orElseSucceed(() => undefined),
        Effect.flatMap((reason = "no reason is known") => notifier.send(`${actionPath(id)} failed: ${reason}`))
      )
    )
  )
})

/** Runs for as long as the layer lives. The stream fails only if it falls too far behind, and then starts afresh. */
export const layer = Layer.scopedDiscard(
  notifyOfFailures.pipe(
    Effect.catchAll((error) =>
      Effect.zipRight(Effect.logWarning("Changes were missed", error), Effect.sleep("1 second"))
    ),
    Effect.forever,
    Effect.forkScoped
  )
)
