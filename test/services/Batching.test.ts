import { expect, it } from "@effect/vitest"
import { Effect, Either, Exit, Fiber } from "effect"
import { forValid, oneByOne } from "../../src/services/Batching.js"

it.live("batches that start one after another make their calls in that order, whatever their sizes", () =>
  Effect.gen(function* () {
    const made = []
    const forMany = oneByOne((input) =>
      Effect.zipRight(
        Effect.sync(() => made.push(input)),
        Effect.yieldNow()
      )
    )
    yield* Fiber.joinAll([[1, 2, 3], [4], [5, 6]].map((inputs) => Effect.runFork(forMany(inputs))))
    expect(made).toEqual([1, 2, 3, 4, 5, 6])
  })
)

it.effect("each input has its own outcome, and an invalid one is not tried", () =>
  Effect.gen(function* () {
    const forMany = oneByOne((input) => (input === 2 ? Effect.fail("refused") : Effect.succeed(input)))
    expect(yield* forValid(forMany, [Either.right(1), Either.left("invalid"), Either.right(2)])).toEqual([
      Exit.succeed(1),
      Exit.fail("invalid"),
      Exit.fail("refused")
    ])
  })
)

it.effect("interrupting a batch interrupts its calls", () =>
  Effect.gen(function* () {
    const stopped = []
    const forMany = oneByOne((input) => Effect.onInterrupt(Effect.never, () => Effect.sync(() => stopped.push(input))))
    const batch = yield* Effect.fork(forMany([1, 2]))
    yield* Effect.zipRight(Effect.yieldNow(), Fiber.interrupt(batch))
    expect(stopped).toEqual([1, 2])
  })
)
