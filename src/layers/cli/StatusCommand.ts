import { Command } from "@effect/cli"
import { Effect } from "effect"
import { findingKinds, type Status } from "../../services/Status.js"
import { fetchStatus } from "../telemetry/StatusClient.js"
import { askFlags, askOptions, withAdvice } from "./Asking.js"
import { ExitCode, setExitCode } from "./Exit.js"
import { counted, elapsed, figure, paint, print } from "./Output.js"
import { printable, printableJson, table } from "./Terminal.js"

const verdictOf = ({ problems, watcher }: Status): Array<string> => {
  if (problems.length > 0) return [paint("red", "Unhealthy."), ...problems.map((problem) => `- ${printable(problem)}`)]
  const conflicting = watcher?.lastSweep?.conflicting ?? 0
  const detail =
    watcher === undefined
      ? "This process watches no cluster, so it cannot tell whether anything is missing."
      : watcher.unreported > 0
        ? `${counted(watcher.unreported, "change")} on the way to the database.`
        : "Nothing is missing."
  const warning = `${counted(conflicting, "row")} ended otherwise than in the cluster: flyte-recorder audit lists them.`
  return [`${paint("green", "Healthy.")} ${detail}`, ...(conflicting > 0 ? [paint("yellow", warning)] : [])]
}

const sweepOf = (sweep: NonNullable<Status["watcher"]>["lastSweep"], now: number): string => {
  if (sweep === undefined) return "none yet"
  const found = findingKinds.flatMap((kind) => (sweep[kind] > 0 ? `${figure(sweep[kind])} ${kind}` : []))
  const checked = `${figure(sweep.examined)} checked in ${elapsed(sweep.durationMs)}`
  return `${elapsed(now - sweep.finishedAt)} ago, ${checked}: ${found.join(", ") || "all agreed"}`
}

const watcherRows = ({ lag, now, watcher, ...status }: Status): Array<Array<string>> => {
  if (watcher === undefined) return []
  const oldest = watcher.unreported > 0 ? `, the oldest for ${elapsed(watcher.oldestUnreportedMs)}` : ""
  const watch = `${counted(watcher.tracked, "TaskAction")}, last heard ${elapsed(watcher.stalenessMs)} ago`
  return [
    ["Watch", watcher.hasStarted ? watch : "not started"],
    ["Unreported", figure(watcher.unreported) + oldest],
    ["Lag", lag ? `median ${elapsed(lag.medianMs)}, p99 ${elapsed(lag.p99Ms)}` : "no recent report"],
    ["Last sweep", sweepOf(watcher.lastSweep, now)],
    ["Reports", `${figure(status.reports)}, and ${figure(status.retries)} tried again`],
    ["Rows healed", figure(status.rowsHealed)],
    ["Unreadable", figure(status.unreadable)]
  ]
}

/** A status for people: the verdict first. */
const statusLines = (status: Status): Array<string> => [
  ...verdictOf(status),
  "",
  table([
    ["Version", `${status.version}, up ${elapsed(status.now - status.startedAt)}`],
    ["Database", status.database.up ? "up" : "down"],
    ...watcherRows(status),
    ["Open streams", figure(status.openStreams)],
    ["Errors", status.errors.map((e) => `${figure(e.count)} ${e.tag} (${e.component})`).join(", ") || "none"]
  ])
]

/** How a running service is doing. */
export const statusCommand = Command.make("status", askFlags, (flags) =>
  Effect.gen(function* () {
    const status = yield* Effect.mapError(fetchStatus(yield* askOptions(flags)), withAdvice)
    if (status.problems.length > 0) yield* setExitCode(ExitCode.Differences)
    yield* print(flags.json ? [printableJson(status)] : statusLines(status))
  }).pipe(Effect.scoped)
).pipe(Command.withDescription("Say whether a running service is missing anything. Exits with 1 if it is unhealthy."))
