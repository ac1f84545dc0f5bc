import { Either } from "effect"
import { readFileSync } from "node:fs"

/** Linux counts CPU time in hundredths of a second. */
const microsPerTick = 10_000

/** A process's own CPU time, and that of its children which have ended. */
const ticks = (pid: number) => {
  const fields = readFileSync(`/proc/${pid}/stat`, "utf8").split(") ")[1]?.split(" ").map(Number) ?? []
  return fields.slice(11, 15).reduce((sum, field) => sum + field, 0)
}

/** The CPU time that a process has used so far, in microseconds. */
export const cpuMicros = (pid: number): number => ticks(pid) * microsPerTick

/** The same with its living children, as a Postgres server has. One that ends meanwhile is counted in its parent. */
export const familyCpuMicros = (pid: number): number =>
  (readFileSync(`/proc/${pid}/task/${pid}/children`, "utf8").match(/\d+/g) ?? []).reduce(
    (sum, child) =>
      sum +
      Either.getOrElse(
        Either.try(() => cpuMicros(Number(child))),
        () => 0
      ),
    cpuMicros(pid)
  )

/** A process's resident memory in MB: now (`VmRSS`), or at its highest (`VmHWM`). */
export const residentMb = (pid: number, field: "VmRSS" | "VmHWM" = "VmHWM"): number =>
  Number(new RegExp(`${field}:\\s*(\\d+)`).exec(readFileSync(`/proc/${pid}/status`, "utf8"))?.[1]) * 1.024e-3

/** The value below which this share of the samples lie. */
export const quantile = (samples: ReadonlyArray<number>, share: number): number =>
  samples.toSorted((a, b) => a - b)[Math.min(samples.length - 1, Math.floor(samples.length * share))] ?? NaN
