import { Command } from "@effect/cli"
import { Effect, Layer, Option } from "effect"
import { UsageError } from "./Exit.js"
import * as Flags from "./Flags.js"
import { listen, listenFlags } from "./Listening.js"
import { protocolFlag, remoteFlags, remoteRunService } from "./Remote.js"
import { otlpEndpoint, tracing } from "./Tracing.js"
import { watcher } from "./Wiring.js"

/** The watcher alone. Its port serves health and metrics. */
export const watchCommand = Command.make(
  "watch",
  { ...Flags.cluster, ...remoteFlags, protocol: protocolFlag, ...Flags.watcher, ...listenFlags, otlpEndpoint },
  (flags) =>
    Effect.gen(function* () {
      if (Option.isNone(flags.namespace)) return yield* new UsageError({ message: "watch needs --namespace" })
      if (Option.isNone(flags.runService)) return yield* new UsageError({ message: "watch needs --run-service" })
      const runService = remoteRunService(flags.runService.value, flags, Option.getOrUndefined(flags.protocol))
      return yield* listen(flags, []).pipe(
        Effect.zipRight(Effect.never),
        Effect.scoped,
        Effect.provide(Layer.provideMerge(watcher(flags.namespace.value, flags), runService)),
        Effect.provide(tracing(flags.otlpEndpoint))
      )
    })
).pipe(Command.withDescription("Record a namespace's TaskActions in a run service that runs elsewhere."))
