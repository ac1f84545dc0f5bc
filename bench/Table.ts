import type { Figure, Subject, Target } from "./Scenario.js"
import { quantile } from "./Usage.js"

/** Every run's figures, by name and subject. */
export type Results = Map<string, Partial<Record<Subject, Array<Figure>>>>

const rounded = (value: number) => value.toLocaleString("en-US", { maximumSignificantDigits: 3 })
const median = (figures: ReadonlyArray<Figure>, of = (figure: Figure) => figure.value) => quantile(figures.map(of), 0.5)

const withSpread = (figures: ReadonlyArray<Figure> = []) => {
  const values = figures.map(({ value }) => value)
  if (values.length <= 1) return values.map(rounded).join("")
  return `${rounded(median(figures))} (${rounded(Math.min(...values))}–${rounded(Math.max(...values))})`
}

const cpuOf = (figures: ReadonlyArray<Figure> = [], whose: "service" | "database" | "generator") =>
  rounded(median(figures, ({ cpu }) => cpu?.[whose] ?? NaN))

const costOf = (figures: ReadonlyArray<Figure> | undefined) =>
  figures ? `${cpuOf(figures, "service")} + ${cpuOf(figures, "database")}` : "–"

const verdictOf = (target: Target, ours: number, gain: number | undefined, limit: number | undefined): string => {
  const verdict = (goal: string, isMet: boolean) => `${goal}, ${isMet ? "met" : "missed"}`
  if (typeof target === "number") return gain === undefined ? "" : verdict(`${target}x`, gain >= target)
  if ("atMost" in target) return verdict(`≤ ${rounded(target.atMost)}`, ours <= target.atMost)
  return limit === undefined
    ? ""
    : verdict(`${target.shareOfLimit * 100}% of limit`, ours >= limit * target.shareOfLimit)
}

const row = (name: string, { flyte, limit, recorder = [] }: Partial<Record<Subject, Array<Figure>>>) => {
  const { cpu, target, unit = "" } = recorder[0] ?? {}
  const quotient = flyte && median(recorder) / median(flyte)
  const gain = quotient && (unit.endsWith("/s") ? quotient : 1 / quotient)
  const verdict = target === undefined ? "" : verdictOf(target, median(recorder), gain, limit && median(limit))
  const cost = cpu ? `${costOf(recorder)} / ${costOf(flyte)} / ${cpuOf(recorder, "generator")}` : ""
  return [
    name,
    unit,
    withSpread(recorder),
    withSpread(flyte),
    withSpread(limit),
    gain ? `${gain.toFixed(1)}x` : "",
    verdict,
    cost
  ]
}

/** The results as a Markdown table: medians, with the lowest and highest run. */
export const table = (results: Results): string => {
  const header = ["Work", "Unit", "Recorder", "Flyte", "Limit", "Gain", "Target", "CPU µs: ours / Flyte / generator"]
  const rows = [header, header.map(() => "-"), ...[...results].map(([name, figures]) => row(name, figures))]
  const widths = header.map((_, column) => Math.max(...rows.map((cells) => cells[column]?.length ?? 0)))
  return rows
    .map(
      (cells, index) =>
        `| ${cells.map((cell, column) => cell.padEnd(widths[column] ?? 0, index === 1 ? "-" : " ")).join(" | ")} |`
    )
    .join("\n")
}
