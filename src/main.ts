#!/usr/bin/env node
import * as NodeRuntime from "@effect/platform-node/NodeRuntime"
import { run } from "./layers/cli/Cli.js"

NodeRuntime.runMain(run(process.argv), {
  disablePrettyLogger: true,
  // SIGTERM and SIGINT are a clean stop; a command that failed has set its own code.
  teardown: (_, exit) => exit(Number(process.exitCode ?? 0))
})
