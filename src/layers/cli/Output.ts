/** What the commands for people share: printing, colour, and numbers in words. */
import { Effect } from "effect"
import { styleText } from "node:util"
import type { Phase } from "../../domain/Phase.js"

/** Writes to standard output and waits for it. If the reader has left, as `head` does, the command ends quietly. */
export const write = (text: string): Effect.Effect<void> =>
  Effect.async<void>((resume) => {
    process.stdout.write(text, (error?: NodeJS.ErrnoException | null) => {
      if (!error) return resume(Effect.void)
      // The stream emits the same error next, and would end the process if nobody listened.
      process.stdout.once("error", () => {})
      resume(error.code === "EPIPE" ? Effect.interrupt : Effect.die(error))
    })
  })

/** Writes lines, which must already be printable. */
export const print = (lines: ReadonlyArray<string>): Effect.Effect<void> =>
  lines.length === 0 ? Effect.void : write(`${lines.join("\n")}\n`)

/** Whether standard output is a terminal that can move its cursor. */
export const isInteractive = (): boolean => process.stdout.isTTY && process.env.TERM !== "dumb"

/** The colours in use. */
export type Colour = "green" | "red" | "yellow" | "cyan" | "dim"

/** The text in colour, on a terminal and unless NO_COLOR is set. */
export const paint = (colour: Colour, text: string): string =>
  isInteractive() && !process.env.NO_COLOR ? styleText(colour, text) : text

const phaseColours: Partial<Record<Phase, Colour>> = {
  SUCCEEDED: "green",
  RECOVERED: "green",
  FAILED: "red",
  TIMED_OUT: "red",
  ABORTED: "yellow",
  PAUSED: "yellow",
  RUNNING: "cyan"
}

/** A text in the colour of a phase. */
export const paintPhase = (phase: Phase, text: string = phase): string => paint(phaseColours[phase] ?? "dim", text)

/** A number with its thousands apart. */
export const figure = (count: number): string => count.toLocaleString("en-US")

/** `1 run`, `1,200 runs`. */
export const counted = (count: number, noun: string): string => `${figure(count)} ${noun}${count === 1 ? "" : "s"}`

/** A length of time in its two largest units, such as `250ms`, `42s`, `3m05s` or `2d04h`. */
export const elapsed = (millis: number): string => {
  if (millis < 1000) return `${Math.max(0, Math.floor(millis))}ms`
  const seconds = Math.floor(millis / 1000)
  const [minutes, hours] = [Math.floor(seconds / 60), Math.floor(seconds / 3600)]
  const two = (count: number) => String(count).padStart(2, "0")
  if (minutes === 0) return `${seconds}s`
  if (hours === 0) return `${minutes}m${two(seconds % 60)}s`
  return hours < 24 ? `${hours}h${two(minutes % 60)}m` : `${Math.floor(hours / 24)}d${two(hours % 24)}h`
}
