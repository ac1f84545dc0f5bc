import { expect, it } from "@effect/vitest"
import { Effect, Exit, Fiber, Scope } from "effect"
import * as GroupCommit from "../../../src/layers/postgres/GroupCommit.js"
import { forOne } from "../../../src/services/Batching.js"

const { bytes, writes } = GroupCommit.queueLimit

it.live.each([
  { limit: "writes", count: writes, size: 1 },
  { limit: "bytes", count: 128, size: bytes / 128 }
])("refuses a write past the limit of $limit, and acknowledges none that it could not commit", ({ count, size }) =>
  Effect.gen(function* () {
    const scope = yield* Scope.make()
    const submit = yield* Scope.extend(
      GroupCommit.make({ lanes: 1, bytesOf: () => size, commit: () => Effect.never }),
      scope
    )
    const waiting = yield* Effect.forEach(Array(count), () => Effect.fork(Effect.flip(forOne(submit, "write"))))
    yield* Effect.yieldNow({ priority: 1 })
    expect((yield* Effect.flip(forOne(submit, "one more")))._tag).toBe("QueueFull")
    yield* Scope.close(scope, Exit.void)
    expect(new Set((yield* Effect.forEach(waiting, Fiber.join)).map(({ _tag }) => _tag))).toEqual(new Set(["Closed"]))
  })
)
