import { CliConfig, Command } from "@effect/cli"
import * as NodeFileSystem from "@effect/platform-node/NodeFileSystem"
import * as NodePath from "@effect/platform-node/NodePath"
import * as NodeTerminal from "@effect/platform-node/NodeTerminal"
import { Effect, Layer } from "effect"
import manifest from "../../../package.json" with { type: "json" }
import { demoCommand } from "./DemoCommand.js"
import { auditCommand } from "./AuditCommand.js"
import { reportFailure } from "./Exit.js"
import * as Logging from "./Logging.js"
import { migrateCommand } from "./MigrateCommand.js"
import { pruneCommand } from "./PruneCommand.js"
import { runsCommand } from "./RunsCommand.js"
import { serveCommand } from "./ServeCommand.js"
import { statusCommand } from "./StatusCommand.js"
import { treeCommand } from "./TreeCommand.js"
import { watchCommand } from "./WatchCommand.js"

const command = Command.make("flyte-recorder").pipe(
  Command.withDescription("Records every Flyte 2 TaskAction in Postgres, and heals the rows that were lost."),
  Command.withSubcommands([
    serveCommand,
    watchCommand,
    auditCommand,
    migrateCommand,
    demoCommand,
    statusCommand,
    runsCommand,
    treeCommand,
    pruneCommand
  ])
)

const environment = Layer.mergeAll(
  NodeFileSystem.layer,
  NodePath.layer,
  NodeTerminal.layer,
  CliConfig.layer({ showTypes: false }),
  Logging.layer
)

/** Runs a command line. A failure is printed and sets the exit code. */
export const run = (argv: ReadonlyArray<string>): Effect.Effect<void> =>
  Command.run(command, { name: "flyte-recorder", version: manifest.version })(argv).pipe(
    Effect.provide(environment),
    reportFailure
  )
