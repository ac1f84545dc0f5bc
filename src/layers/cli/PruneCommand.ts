import { Command, Options } from "@effect/cli"
import { Clock, Duration, Effect, Layer, Option } from "effect"
import { prune, type PruneReport } from "../postgres/Prune.js"
import { reasonOf } from "../postgres/SqlFailure.js"
import { UsageError } from "./Exit.js"
import * as Flags from "./Flags.js"
import { counted, print } from "./Output.js"
import { setting } from "./Setting.js"
import { printableJson } from "./Terminal.js"
import { onDatabase, requireDatabase } from "./Wiring.js"

const progressMillis = 5_000

const flags = {
  olderThan: setting("older-than", Flags.Span, "Runs whose every action ended longer ago than this, such as 90d."),
  yes: Options.boolean("yes").pipe(Options.withDescription("Delete them. Without this they are only counted.")),
  ...Flags.database,
  json: Flags.json
}

const linesOf = (report: PruneReport, cutoff: string, dryRun: boolean): Array<string> =>
  [
    `${dryRun ? "Would delete" : "Deleted"} ${counted(report.runs, "run")} that ended before ${cutoff}: ` +
      `${counted(report.actions, "action")}, ${counted(report.events, "event")} and ${counted(report.specs, "unused task spec")}.`,
    report.changed > 0 && `Kept ${counted(report.changed, "run")} that changed meanwhile.`,
    report.specsPostponed && "Unused task specs were left for the next prune, because writers kept needing them.",
    dryRun && "This was a dry run. Add --yes to delete."
  ].filter((line) => line !== false)

/** Retention. */
export const pruneCommand = Command.make("prune", flags, (flags) =>
  Effect.gen(function* () {
    if (Option.isNone(flags.olderThan))
      return yield* new UsageError({ message: "prune needs --older-than, such as 90d" })
    yield* requireDatabase(flags)
    let loggedAt = yield* Clock.currentTimeMillis
    const cutoff = Math.max(0, Math.floor(loggedAt - Duration.toMillis(flags.olderThan.value)))
    const dryRun = !flags.yes

    const onProgress = ({ actions, events, runs }: PruneReport) =>
      Effect.flatMap(Clock.currentTimeMillis, (now) => {
        if (now - loggedAt < progressMillis) return Effect.void
        loggedAt = now
        return Effect.annotateLogs(Effect.logInfo("Pruning"), { runs, actions, events })
      })

    const report = yield* prune({ cutoff, dryRun, onProgress }).pipe(
      Effect.catchTag("SqlError", (error) => new UsageError({ message: `the database failed: ${reasonOf(error)}` })),
      Effect.provide(onDatabase(flags, Layer.empty))
    )
    const before = new Date(cutoff).toISOString()
    yield* print(flags.json ? [printableJson({ dryRun, cutoff: before, ...report })] : linesOf(report, before, dryRun))
  })
).pipe(Command.withDescription("Delete old finished runs, with their events and unused specs. A dry run unless --yes."))
