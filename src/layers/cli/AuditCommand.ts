import { Command, Options } from "@effect/cli"
import * as NodeSink from "@effect/platform-node/NodeSink"
import { Chunk, Data, Effect, Option, Predicate, Stream } from "effect"
import { auditCluster, auditDump, type AuditOptions } from "../../services/Audit.js"
import * as Dump from "../dump/Dump.js"
import { exitCodeOf, jsonLines, progressText, reportText } from "./AuditOutput.js"
import { setExitCode, UsageError } from "./Exit.js"
import * as Flags from "./Flags.js"
import { collectSooner } from "./Heap.js"
import { type FlagValues, setting } from "./Setting.js"
import { kubernetesCluster, localRunService, requireDatabase } from "./Wiring.js"

const linesPerWrite = 500

class AuditStopped extends Data.TaggedError("AuditStopped")<{ readonly message: string }> {}

const auditFlags = {
  ...Flags.database,
  ...Flags.cluster,
  file: setting(
    "file",
    Flags.Text,
    "Read a dump from kubectl get -o json or -o yaml, not the cluster. - is standard input."
  ),
  repair: Options.boolean("repair").pipe(Options.withDescription("Mend the rows that the TaskActions prove wrong.")),
  closeOrphans: setting(
    "close-orphans",
    Flags.Span,
    "With --repair: close as ABORTED the open rows that have no TaskAction and started at least this long ago, such as 24h. Only for a database that no other cluster or namespace writes to."
  ),
  settle: setting("settle", Flags.Span, "How long a difference must last to be more than work in flight. Default: 2s"),
  json: Flags.json
}
type AuditFlags = FlagValues<typeof auditFlags>

/** The audit that the flags ask for. */
const choose = (flags: AuditFlags, options: AuditOptions) =>
  Effect.gen(function* () {
    const closeOrphansAfter = Option.getOrUndefined(flags.closeOrphans)
    if (closeOrphansAfter !== undefined && Option.isSome(flags.file)) {
      return yield* new UsageError({ message: "--close-orphans needs the cluster: a dump may be partial or old" })
    }
    if (closeOrphansAfter !== undefined && !flags.repair) {
      return yield* new UsageError({ message: "--close-orphans changes rows, so it needs --repair" })
    }
    if (Option.isSome(flags.file)) return { audit: auditDump(Dump.fromFile(flags.file.value), options) }
    if (Option.isNone(flags.namespace)) return yield* new UsageError({ message: "audit needs --namespace or --file" })
    const audit = auditCluster({ ...options, closeOrphansAfter, settle: Option.getOrUndefined(flags.settle) })
    return { audit: Effect.provide(audit, kubernetesCluster(flags.namespace.value, flags.kubeconfig)) }
  })

/** Replaces the terminal's last line. */
const showProgress = (text: string) =>
  Effect.sync(() => void (process.stderr.isTTY && process.stderr.write(`\r\x1b[K${text}`)))

/** Waits for a slow reader. One that has left, as `head` does, does not change the audit's result. */
const print = (lines: IterableIterator<string>) =>
  Stream.fromIteratorSucceed(lines, linesPerWrite).pipe(
    Stream.mapChunks((chunk) => Chunk.of(`${Chunk.join(chunk, "\n")}\n`)),
    Stream.run(NodeSink.stdout),
    Effect.catchIf(
      ({ cause }) => Predicate.hasProperty(cause, "code") && cause.code === "EPIPE",
      () => Effect.void
    ),
    Effect.mapError(({ cause }) => new AuditStopped({ message: `cannot print the report: ${String(cause)}` }))
  )

const run = (flags: AuditFlags) =>
  Effect.gen(function* () {
    const { json, repair } = flags
    const onProgress = (examined: number, done: number | undefined) => showProgress(progressText(examined, done))
    const { audit } = yield* choose(flags, { repair, onProgress })
    yield* requireDatabase(flags)
    yield* collectSooner
    const report = yield* audit.pipe(
      Effect.ensuring(showProgress("")),
      Effect.provide(localRunService(flags, { readOnly: !repair }))
    )
    const gotNowhere = report.error !== undefined && report.examined === 0
    if (json) yield* print(jsonLines(report))
    else if (!gotNowhere) yield* print([reportText(report, repair)].values())
    if (report.error !== undefined) return yield* new AuditStopped({ message: report.error })
    yield* setExitCode(exitCodeOf(report, repair))
  })

/** Compares the TaskActions with the database, and with `--repair` mends it. */
export const auditCommand = Command.make("audit", auditFlags, run).pipe(
  Command.withDescription(
    "Compare TaskActions with the database. Exit 0 if they agree or --repair left nothing to mend, 1 if not, 2 on an error or unreadable input."
  )
)
