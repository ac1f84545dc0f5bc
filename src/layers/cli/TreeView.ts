/** The three ways in which `tree` shows a run: as JSON, as lines of changes, and redrawn on a terminal. */
import { Clock, Effect, Schedule, type Scope } from "effect"
import { actionJson } from "./Asking.js"
import { paint, print, write } from "./Output.js"
import { printable, printableJson } from "./Terminal.js"
import { actionLines, type Explained, treeLines } from "./TreeLines.js"

/** Shows a run that is being followed. */
export interface View {
  readonly changed: (actions: ReadonlyArray<Explained>) => Effect.Effect<void>
  /** Why the run cannot be followed for now; nothing once it can. */
  readonly notice: (text: string | undefined) => Effect.Effect<void>
}

const redrawInterval = "500 millis"

const explainedJson = (action: Explained) => ({ ...actionJson(action), error: action.error })

/** Prints the whole run once. */
export const printTree = (actions: ReadonlyMap<string, Explained>, json: boolean): Effect.Effect<void> =>
  Effect.flatMap(Clock.currentTimeMillis, (now) =>
    print(json ? [printableJson(Array.from(actions.values(), explainedJson))] : treeLines(actions, now))
  )

/** A line for each change. Notices go to the log. */
export const changesView = (json: boolean): View => ({
  changed: (actions) =>
    Effect.flatMap(Clock.currentTimeMillis, (now) => {
      const time = `${new Date(now).toISOString().slice(0, 19)}Z  `
      return print(
        actions.flatMap((action) => (json ? printableJson(explainedJson(action)) : actionLines(action, now, time)))
      )
    }),
  notice: (text) => (text === undefined ? Effect.logInfo("Reconnected") : Effect.logWarning(text))
})

/** Redraws the tree in place, cropped to the terminal, until the scope closes. It then leaves the screen as it was. */
export const screenView = (actions: ReadonlyMap<string, Explained>): Effect.Effect<View, never, Scope.Scope> =>
  Effect.gen(function* () {
    let notice: string | undefined
    const draw = Effect.flatMap(Clock.currentTimeMillis, (now) => {
      const tree = treeLines(actions, now)
      const footer = [...tree.splice(-2), paint(notice ? "yellow" : "dim", printable(notice ?? "Ctrl-C to stop"))]
      const room = Math.max(1, (process.stdout.rows || 24) - footer.length)
      const cut = tree.length - room + 1
      if (cut > 1) tree.splice(room - 1, cut, paint("dim", `… ${cut} more lines`))
      return write(`\x1b[H${[...tree, ...footer].map((line) => `\x1b[K${line}`).join("\n")}\x1b[J`)
    })
    // The alternate screen, no cursor and no wrapping.
    yield* Effect.acquireRelease(write("\x1b[?1049h\x1b[?25l\x1b[?7l"), () => write("\x1b[?7h\x1b[?25h\x1b[?1049l"))
    yield* Effect.forkScoped(Effect.repeat(draw, Schedule.spaced(redrawInterval)))
    return { changed: () => Effect.void, notice: (text) => Effect.sync(() => void (notice = text)) }
  })
