import { readFileSync } from "node:fs"

/** Linux counts CPU time in hundredths of a second. */
const microsPerTick = 10_000

/** The CPU time that a process has used so far, in microseconds. */
export const cpuMicros = (pid: number): number => {
  const fields = readFileSync(`/proc/${pid}/stat`, "utf8").split(") ")[1]?.split(" ") ?? []
  return (Number(fields[11]) + Number(fields[12])) * microsPerTick
}

/** A process's resident memory in MB: now (`VmRSS`), or at its highest (`VmHWM`). */
export const residentMb = (pid: number, field: "VmRSS" | "VmHWM" = "VmHWM"): number =>
  Number(new RegExp(`${field}:\\s*(\\d+)`).exec(readFileSync(`/proc/${pid}/status`, "utf8"))?.[1]) * 1.024e-3

/** The value below which this share of the samples lie. */
export const quantile = (samples: ReadonlyArray<number>, share: number): number =>
  samples.toSorted((a, b) => a - b)[Math.min(samples.length - 1, Math.floor(samples.length * share))] ?? NaN
