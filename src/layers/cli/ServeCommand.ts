import { Command } from "@effect/cli"
import { Effect, Layer, Option } from "effect"
import { apiRoutes } from "../http/RecorderServer.js"
import { pageRoutes } from "../page/Page.js"
import * as Flags from "./Flags.js"
import { listen, listenFlags } from "./Listening.js"
import { otlpEndpoint, tracing } from "./Tracing.js"
import { localRunService, watcher } from "./Wiring.js"

/** The run service and, with `--namespace`, the watcher in the same process. */
export const serveCommand = Command.make(
  "serve",
  { ...Flags.database, ...Flags.cluster, ...Flags.watcher, ...listenFlags, otlpEndpoint },
  (flags) => {
    const watching = Option.match(flags.namespace, {
      onNone: () => Layer.empty,
      onSome: (name) => watcher(name, flags)
    })
    return Effect.all([apiRoutes, pageRoutes()]).pipe(
      Effect.flatMap((routes) => listen(flags, routes.flat())),
      Effect.zipRight(Effect.never),
      Effect.scoped,
      Effect.provide(Layer.provideMerge(watching, localRunService(flags))),
      Effect.provide(tracing(flags.otlpEndpoint))
    )
  }
).pipe(Command.withDescription("Serve the run service. With --namespace, also record that namespace's TaskActions."))
