import { Effect, type Scope, Stream } from "effect"
import { limitExceeded, type RequestRefused } from "../../domain/Errors.js"

/** What one reader has yet to take: only the latest value for each key. Putting never waits. */
export class Inbox<A> {
  private readonly values = new Map<string, A>()
  private readonly filled = Effect.unsafeMakeLatch()
  private hasOverflowed = false

  /** With more keys waiting than `capacity`, the reader fails. */
  constructor(private readonly capacity = Infinity) {}

  /** Replaces the key's value, which keeps its place in line. */
  put(key: string, value: A): void {
    if (this.hasOverflowed) return
    if (this.values.set(key, value).size > this.capacity) this.overflow()
    this.filled.unsafeOpen()
  }

  /** Fails the reader, as values were lost. */
  overflow(): void {
    this.hasOverflowed = true
    this.values.clear()
    this.filled.unsafeOpen()
  }

  /** The values that have waited longest, at most `size` at a time. */
  batches(size: number): Stream.Stream<ReadonlyArray<A>, RequestRefused> {
    const take = Effect.suspend(() => {
      if (this.hasOverflowed) {
        return limitExceeded(`The stream fell more than ${this.capacity} actions behind. List them, and watch again`)
      }
      const batch = takeOldest(this.values, size)
      if (this.values.size === 0) this.filled.unsafeClose()
      return Effect.succeed(batch)
    })
    return Stream.repeatEffect(this.filled.whenOpen(take))
  }
}

/** Removes and gives a map's first values. */
export const takeOldest = <A>(map: Map<string, A>, count: number): Array<A> => {
  const oldest: Array<A> = []
  for (const [key, value] of map) {
    if (oldest.length === count) break
    oldest.push(value)
    map.delete(key)
  }
  return oldest
}

/** Keeps a member in a set while the scope is open. */
export const join = <A>(members: Set<A>, member: A): Effect.Effect<A, never, Scope.Scope> =>
  Effect.acquireRelease(
    Effect.sync(() => {
      members.add(member)
      return member
    }),
    () => Effect.sync(() => members.delete(member))
  )
