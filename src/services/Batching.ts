import { Array as Arr, Effect, Either, Exit, Fiber, Runtime } from "effect"

/** Many calls as one. They start in order, run together, and each has its own outcome. */
export type ForMany<Input, A, E> = (inputs: ReadonlyArray<Input>) => Effect.Effect<ReadonlyArray<Exit.Exit<A, E>>>

/**
 * A function that may also take many inputs at once, which spares a fiber for each. That form hangs on the function, so
 * a wrapper around the function leaves it behind and sees every call.
 */
export interface Batchable<Input, A, E> {
  readonly forMany?: ForMany<Input, A, E>
}

/** The one call among many. */
export const forOne = <Input, A, E>(forMany: ForMany<Input, A, E>, input: Input): Effect.Effect<A, E> =>
  Effect.flatMap(forMany([input]), (outcomes) => Arr.unsafeGet(outcomes, 0))

/** A function in both forms. */
export const batchable = <Input, A, E>(forMany: ForMany<Input, A, E>) =>
  Object.assign((input: Input) => forOne(forMany, input), { forMany })

/** Makes the calls of a function that has no form for many. */
export const oneByOne =
  <Input, A, E>(call: (input: Input) => Effect.Effect<A, E>): ForMany<Input, A, E> =>
  (inputs) => {
    const calls = inputs.map((input) => Effect.suspend(() => call(input)))
    if (calls.length === 1) return Effect.forEach(calls, Effect.exit)
    // Each starts at once. `Effect.fork` would start them later, when the next batch may have overtaken them.
    const start = Effect.flatMap(Effect.runtime(), (runtime) =>
      Effect.sync(() => calls.map((each) => Runtime.runFork(runtime, Effect.interruptible(each))))
    )
    return Effect.acquireUseRelease(start, Effect.forEach(Fiber.await), Fiber.interruptAll)
  }

/** Makes the calls whose input is valid. The others fail with what is wrong. */
export const forValid = <Input, A, E, Invalid>(
  forMany: ForMany<Input, A, E>,
  inputs: ReadonlyArray<Either.Either<Input, Invalid>>
): Effect.Effect<ReadonlyArray<Exit.Exit<A, E | Invalid>>> => {
  const valid = Arr.getRights(inputs)
  if (valid.length === inputs.length) return forMany(valid)
  return Effect.map(forMany(valid), (outcomes) => {
    let next = 0
    return inputs.map((input) => (Either.isLeft(input) ? Exit.fail(input.left) : Arr.unsafeGet(outcomes, next++)))
  })
}
