// Keeps the test servers running between test runs: npx tsx test/support/servers/main.ts [FILE]
import { NodeRuntime } from "@effect/platform-node"
import { Console, Effect } from "effect"
import * as Fs from "node:fs/promises"
import * as Path from "node:path"
import * as Process from "./Process.js"
import * as Servers from "./Servers.js"

Effect.gen(function* () {
  const file = Path.resolve(process.argv[2] ?? Path.join(yield* Process.temporaryDirectory("servers"), "servers.json"))
  const coordinates = yield* Servers.start
  yield* Effect.acquireRelease(Process.writeFile(file, JSON.stringify(coordinates, null, 2)), () =>
    Effect.promise(() => Fs.rm(file, { force: true }))
  )
  yield* Console.log(`Ready; Ctrl-C stops the servers. To use them:\n  export TEST_SERVERS=${file}`)
  return yield* Effect.never
}).pipe(Effect.scoped, NodeRuntime.runMain)
