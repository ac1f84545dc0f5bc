import { Record } from "effect"
import { actionPath } from "../../domain/ActionId.js"
import type { State } from "../../domain/Phase.js"
import { type AuditReport, type Finding, type FindingKind, findingKinds } from "../../services/AuditReport.js"
import { ExitCode } from "./Exit.js"
import { printable, printableJson, table } from "./Terminal.js"

/** How many findings of each kind, and how many notices, the text names. */
const namedPerKind = 10
const namedNotices = 20

const barWidth = 30

const titles: Record<FindingKind, string> = {
  missing: "missing row",
  behind: "wrong phase or attempt",
  unexplained: "failure without its error",
  conflicting: "conflicting state",
  missingParent: "missing parent",
  orphaned: "open row without TaskAction"
}

const count = <A>(items: ReadonlyArray<A>, test: (item: A) => boolean) => items.filter(test).length
const countOf = (number: number, noun: string) => `${number} ${noun}${number === 1 ? "" : "s"}`

/** 2 if something could not be compared; else 1 if something differs or, after a repair, if one failed. */
export const exitCodeOf = ({ error, findings, notices }: AuditReport, isRepair: boolean): number => {
  if (error !== undefined || notices.some(({ kind }) => kind === "unreadable")) return ExitCode.Error
  return findings.some(({ repaired }) => !isRepair || repaired === false) ? ExitCode.Differences : 0
}

/** The report as one JSON document, in parts that each end a line, so that it is never one large text. */
export function* jsonLines({ findings, ...report }: AuditReport): Generator<string> {
  const counts = {
    ...Record.fromIterableWith(findingKinds, (kind) => [kind, count(findings, (found) => found.kind === kind)]),
    labelledRecorded: count(findings, (found) => found.labelledRecorded === true),
    repaired: count(findings, (found) => found.repaired === true)
  }
  yield `${printableJson({ ...report, counts }).slice(0, -1)},"findings":[`
  for (const [index, finding] of findings.entries()) {
    yield printableJson(finding) + (index < findings.length - 1 ? "," : "")
  }
  yield "]}"
}

const stateText = (state: State | undefined) =>
  state === undefined ? "-" : `${state.phase}${state.attempts > 1 ? ` (attempt ${state.attempts})` : ""}`

const noteOf = ({ child, kind, labelledRecorded, repaired, repairError }: Finding) =>
  [
    labelledRecorded && "labelled as recorded",
    child !== undefined && `parent of ${child}`,
    repaired === true && (kind === "orphaned" ? "closed as ABORTED" : "repaired"),
    repairError !== undefined && `not repaired: ${repairError}`
  ]
    .filter(Boolean)
    .join("; ")

/** Failed repairs come first, so that a long list does not hide them. */
const namedRows = (findings: ReadonlyArray<Finding>) =>
  findings
    .toSorted((a, b) => Number(b.repaired === false) - Number(a.repaired === false))
    .slice(0, namedPerKind)
    .map((it) => [actionPath(it.id), titles[it.kind], stateText(it.taskAction), stateText(it.row), noteOf(it)])

const findingsText = (findings: ReadonlyArray<Finding>, isRepair: boolean) => {
  const groups = findingKinds.map((kind) => ({ kind, found: findings.filter((finding) => finding.kind === kind) }))
  const total = (title: string, found: ReadonlyArray<Finding>) =>
    found.length === 0
      ? []
      : [[title, `${found.length}`, isRepair ? `${count(found, (it) => it.repaired === true)}` : ""]]
  const totals = groups.flatMap(({ found, kind }) => [
    ...total(titles[kind], found),
    ...total(
      "  of those, labelled as recorded by Flyte",
      found.filter((it) => it.labelledRecorded)
    )
  ])
  const named = groups.flatMap(({ found }) => namedRows(found))
  const unnamed = findings.length - named.length
  return [
    table([["ACTION", "FINDING", "TASKACTION", "ROW", "NOTE"], ...named]) +
      (unnamed > 0 ? `\n... and ${unnamed} more; --json lists all` : ""),
    table([["FINDING", "COUNT", isRepair ? "REPAIRED" : ""], ...totals])
  ]
}

const noticesText = ({ notices }: AuditReport) => {
  const words = { unreadable: "Unreadable", partlyRead: "Partly read", skipped: "Skipped" }
  const lines = notices
    .toSorted((a, b) => Number(b.kind === "unreadable") - Number(a.kind === "unreadable"))
    .slice(0, namedNotices)
    .map(({ kind, message, position }) => printable(`${words[kind]}${position ? ` (${position})` : ""}: ${message}`))
  if (notices.length > lines.length) lines.push(`... and ${notices.length - lines.length} more; --json lists all`)
  return lines.join("\n")
}

const summary = ({ error, examined, findings, inFlight, notices }: AuditReport, isRepair: boolean) => {
  const unreadable = count(notices, ({ kind }) => kind === "unreadable")
  const isMendable = ({ kind }: Finding) => kind === "missing" || kind === "behind" || kind === "unexplained"
  const mendable = isRepair ? 0 : count(findings, isMendable)
  return [
    `${error === undefined ? "Examined" : "Stopped after"} ${countOf(examined, "TaskAction")}:`,
    findings.length === 0 ? "no differences." : `${countOf(findings.length, "difference")}.`,
    isRepair && findings.length > 0 && `Repaired ${count(findings, ({ repaired }) => repaired === true)}.`,
    inFlight > 0 && `Not counted: ${inFlight} in flight.`,
    unreadable > 0 && `Not compared: ${unreadable} unreadable.`,
    mendable > 0 && `--repair mends ${mendable}.`
  ]
    .filter(Boolean)
    .join(" ")
}

/** The report for people: a few findings of each kind, the totals, and what could not be read. */
export const reportText = (report: AuditReport, isRepair: boolean): string =>
  [
    ...(report.findings.length > 0 ? findingsText(report.findings, isRepair) : []),
    noticesText(report),
    summary(report, isRepair)
  ]
    .filter((part) => part !== "")
    .join("\n\n")

/** One line of progress. There is a bar if the share that is done is known. */
export const progressText = (examined: number, done: number | undefined): string => {
  const counted = countOf(examined, "TaskAction")
  if (done === undefined) return counted
  const share = Math.min(done, 1)
  return `[${"#".repeat(Math.round(share * barWidth)).padEnd(barWidth, "-")}] ${Math.floor(share * 100)}%  ${counted}`
}
