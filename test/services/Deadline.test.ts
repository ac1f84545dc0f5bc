import { expect, it } from "@effect/vitest"
import { Effect, Fiber, Option, TestClock } from "effect"
import { makeDeadline } from "../../src/services/Deadline.js"

it.scoped("each effect has the whole time from its own start, and is interrupted after it", () =>
  Effect.gen(function* () {
    const inTime = yield* makeDeadline(10_000, () => "late")
    const interrupted = []
    const start = (name, work) =>
      Effect.fork(Effect.merge(inTime(Effect.onInterrupt(work, () => Effect.sync(() => interrupted.push(name))))))
    yield* TestClock.adjust(3_000)
    const [stuck, failing] = [yield* start("stuck", Effect.never), yield* start("failing", Effect.fail("own error"))]
    yield* TestClock.adjust(4_000)
    const slow = yield* start("slow", Effect.delay(Effect.succeed("done"), 9_999))
    yield* TestClock.adjust(5_999)
    expect(yield* Fiber.poll(stuck)).toEqual(Option.none())
    yield* TestClock.adjust(1)
    expect(yield* Fiber.join(stuck)).toBe("late")
    yield* TestClock.adjust(4_000)
    expect([yield* Fiber.join(failing), yield* Fiber.join(slow)]).toEqual(["own error", "done"])

    const abandoned = yield* start("abandoned", Effect.never)
    yield* TestClock.adjust(1)
    yield* Fiber.interrupt(abandoned)
    expect(interrupted).toEqual(["stuck", "abandoned"])
  })
)
