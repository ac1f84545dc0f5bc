import { Context, Effect, Layer } from "effect"
import { makeHandler } from "../../../src/layers/connect/Routes.js"
import * as MemoryRepository from "../../../src/layers/memory/MemoryRepository.js"
import * as LocalRunService from "../../../src/services/LocalRunService.js"
import { RunService } from "../../../src/services/RunService.js"

/** The Connect handler over a run service in memory. `replace` swaps some of that service's methods. */
export const served = (replace = (_runs: RunService["Type"]) => ({})) =>
  Effect.gen(function* () {
    const context = yield* Layer.build(Layer.provideMerge(LocalRunService.layer, MemoryRepository.layer))
    const runs = Context.get(context, RunService)
    const handler = yield* Effect.provide(makeHandler, Context.add(context, RunService, { ...runs, ...replace(runs) }))
    return { context, handler, runs }
  })

/** The first value of `read` that has stopped changing. */
export const settled = (read: () => number) =>
  Effect.gen(function* () {
    for (;;) {
      const before = read()
      yield* Effect.sleep("500 millis")
      if (before > 0 && read() === before) return before
    }
  })
