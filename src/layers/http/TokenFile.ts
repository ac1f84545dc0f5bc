import { readFile } from "node:fs/promises"
import { type Duration, Effect, Redacted, type Scope } from "effect"
import { TokenFileInvalid } from "./Errors.js"
import { keepLoaded } from "./Reload.js"

/** What an Authorization header can carry. */
const visibleAscii = /^[!-~]+$/

const read = (path: string): Effect.Effect<ReadonlyArray<string>, TokenFileInvalid> => {
  const invalid = (problem: string) => new TokenFileInvalid({ message: `token file ${path} ${problem}` })
  return Effect.tryPromise({
    try: () => readFile(path, "utf8"),
    catch: (cause) => invalid(`cannot be read (${String(cause)})`)
  }).pipe(
    // A byte order mark counts as white space.
    Effect.map((text) => text.match(/\S+/g) ?? []),
    Effect.filterOrFail(
      (tokens) => tokens.length > 0,
      () => invalid("holds no token")
    ),
    Effect.filterOrFail(
      (tokens) => tokens.every((token) => visibleAscii.test(token)),
      () => invalid("holds a token that is not printable ASCII")
    )
  )
}

/**
 * Follows a file of tokens that are separated by white space, and gives a getter of each as `prepare` left it. The file
 * must hold a token at the start. If it is later emptied or removed, there are none until it is back.
 */
export const follow = <A>(
  path: string,
  prepare: (token: string) => A,
  interval?: Duration.DurationInput
): Effect.Effect<() => ReadonlyArray<A>, TokenFileInvalid, Scope.Scope> =>
  Effect.suspend(() => {
    let current: ReadonlyArray<A> = []
    return keepLoaded({
      load: Effect.map(read(path), (tokens) => void (current = tokens.map(prepare))),
      interval,
      consequence: "none of its tokens is in use until that is mended",
      onFailure: () => (current = [])
    }).pipe(Effect.as(() => current))
  })

/** A client's rotating token: the first one that the file holds at the time of each call. */
export const clientToken = (
  path: string,
  interval?: Duration.DurationInput
): Effect.Effect<Effect.Effect<Redacted.Redacted | undefined>, TokenFileInvalid, Scope.Scope> =>
  Effect.map(
    follow(path, (token) => Redacted.make(token), interval),
    (tokens) => Effect.sync(() => tokens()[0])
  )
