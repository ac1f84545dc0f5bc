import { Effect, ExecutionStrategy, Exit, Layer, Scope } from "effect"
import { apiRoutes } from "../../src/layers/http/RecorderServer.js"
import * as Server from "../../src/layers/http/Server.js"
import * as TestRecorder from "../../src/layers/memory/TestRecorder.js"
import { operatorRoutes } from "../../src/layers/telemetry/Routes.js"
import { collectLogs } from "./Logs.js"

/** The recorder in memory on a loopback port. `listen` opens the same port again, once `close` has closed it. */
export const operatorServer = (access = {}, recorder = TestRecorder.layer()) =>
  Effect.gen(function* () {
    const context = yield* Layer.build(Layer.provideMerge(recorder, collectLogs().layer))
    const listen = (port) =>
      Effect.flatMap(Effect.all([apiRoutes, operatorRoutes]), (routes) =>
        Server.make({ port, access, routes: routes.flat() })
      ).pipe(Effect.provide(context))
    const first = yield* Scope.fork(yield* Effect.scope, ExecutionStrategy.sequential)
    const { url } = yield* Scope.extend(listen(0), first)
    return { url, context, close: Scope.close(first, Exit.void), listen: listen(Number(new URL(url).port)) }
  })

/** The text of `/metrics`. */
export const scrape = (url: string) => Effect.promise(async () => (await fetch(`${url}/metrics`)).text())
