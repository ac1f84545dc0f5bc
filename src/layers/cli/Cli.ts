import { Command } from "@effect/cli"
import * as NodeFileSystem from "@effect/platform-node/NodeFileSystem"
import * as NodePath from "@effect/platform-node/NodePath"
import * as NodeTerminal from "@effect/platform-node/NodeTerminal"
import { Console, Effect, Layer } from "effect"
import manifest from "../../../package.json" with { type: "json" }
import { auditCommand } from "./AuditCommand.js"
import { demoCommand } from "./DemoCommand.js"
import { reportFailure } from "./Exit.js"
import { describe, helpFor } from "./Help.js"
import { withLeanFibers } from "./LeanFibers.js"
import * as Logging from "./Logging.js"
import { migrateCommand } from "./MigrateCommand.js"
import { print } from "./Output.js"
import { pruneCommand } from "./PruneCommand.js"
import { runsCommand } from "./RunsCommand.js"
import { serveCommand } from "./ServeCommand.js"
import { statusCommand } from "./StatusCommand.js"
import { treeCommand } from "./TreeCommand.js"
import { watchCommand } from "./WatchCommand.js"

const commands = [
  serveCommand,
  watchCommand,
  auditCommand,
  migrateCommand,
  pruneCommand,
  statusCommand,
  runsCommand,
  treeCommand,
  demoCommand
] as const

const dispatch = Command.run(Command.withSubcommands(Command.make(manifest.name), commands), manifest)

const environment = Layer.mergeAll(NodeFileSystem.layer, NodePath.layer, NodeTerminal.layer, Logging.layer)

/** @effect/cli repeats an argument that it does not know, and a mistyped flag's may be a database URL. */
const hidingPasswords = <A, E>(effect: Effect.Effect<A, E>) => {
  const hidden = (text: unknown) => String(text).replace(/(:\/\/[^:/\s]*:)\S*(?=@)|(password=)[^&\s']*/g, "$1$2***")
  return Console.consoleWith((console) =>
    Console.withConsole(effect, { ...console, error: (...texts) => console.error(...texts.map(hidden)) })
  )
}

/** Runs a command line. A failure is printed and sets the exit code. */
export const run = (argv: ReadonlyArray<string>): Effect.Effect<void> =>
  Effect.suspend(() => {
    const help = helpFor(argv.slice(2), `${manifest.description}.`, commands.map(describe))
    return help === undefined ? hidingPasswords(Effect.provide(dispatch(argv), environment)) : print([help])
  }).pipe(reportFailure, withLeanFibers)
