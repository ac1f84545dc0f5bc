import { Command, Options } from "@effect/cli"
import { Console, Duration, Effect, Logger, LogLevel } from "effect"
import { demoRun } from "../demo/FanOut.js"
import { tell } from "../demo/Story.js"
import { apiRoutes } from "../http/RecorderServer.js"
import * as Server from "../http/Server.js"
import * as TestRecorder from "../memory/TestRecorder.js"
import { pageRoutes } from "../page/Page.js"
import { operatorRoutes } from "../telemetry/Routes.js"
import { ExitCode, setExitCode } from "./Exit.js"
import { WholeNumber } from "./Flags.js"

const secondsBetweenSweeps = 3

// Plain options, not settings: the variables of a real install must not reach the demo.
const flags = {
  port: Options.text("port").pipe(
    Options.withDescription("The loopback port of the page. If it is taken, a free one is used. Default: 8090"),
    Options.withSchema(WholeNumber(0, 65535)),
    Options.withDefault(undefined)
  ),
  speed: Options.text("speed").pipe(
    Options.withDescription("How many times faster to play, from 1 to 100. Default: 1"),
    Options.withSchema(WholeNumber(1, 100)),
    Options.withDefault(1)
  )
}

const demo = Effect.fnUntraced(function* (port: number | undefined, second: Duration.Duration) {
  const routes = (yield* Effect.all([apiRoutes, operatorRoutes, pageRoutes()])).flat()
  const { url } = yield* Effect.orElse(Server.make({ routes, port }), () => Server.make({ routes, port: 0 }))
  const page = `${url}/?${new URLSearchParams(demoRun).toString()}`
  yield* Console.log(`The real watcher and server, on a cluster and a database in memory.\nWatch it live: ${page}`)
  const isHealed = yield* tell(second)
  yield* Console.log(isHealed ? "\nNothing is missing." : "\nSome rows were not healed.")
  if (!isHealed) yield* setExitCode(ExitCode.Differences)
  if (process.stdout.isTTY) yield* Effect.zipRight(Console.log(`Serving until Ctrl-C: ${page}`), Effect.never)
})

/** The whole recorder in memory, with an outage and a lost row to heal. */
export const demoCommand = Command.make("demo", flags, ({ port, speed }) => {
  const second = Duration.millis(Math.round(1000 / speed))
  return demo(port, second).pipe(
    Effect.scoped,
    Effect.provide(TestRecorder.layer({ sweepInterval: Duration.times(second, secondsBetweenSweeps) })),
    // The story tells of the failures that it causes, so their warnings would only repeat it.
    Logger.withMinimumLogLevel(LogLevel.Error)
  )
}).pipe(Command.withDescription("Watch an outage and a lost row being healed. Needs no cluster or database."))
