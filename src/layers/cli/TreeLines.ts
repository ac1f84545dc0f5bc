import type { Action } from "../../domain/Action.js"
import { rootName } from "../../domain/ActionId.js"
import { isFailure, isTerminal, phases } from "../../domain/Phase.js"
import { durationOf, taskOf } from "./Asking.js"
import { counted, figure, paint, paintPhase } from "./Output.js"
import { printable } from "./Terminal.js"

/** An action, with its error if it failed and one was recorded. */
export type Explained = Action & { readonly error?: string | undefined }

/** Of more siblings than `many`, the failures and `few` others are shown, and the rest are counted. */
const fanOut = { many: 20, few: 5 } as const

/** A longer error is cut in the middle, since a traceback ends with its cause. `--json` has all of it. */
const errorLines = { first: 2, last: 4 } as const

/** Deeper levels are not indented further. */
const deepestIndent = 40

/** `12 running, 3 failed`. */
export const phaseCounts = (actions: ReadonlyArray<Action>): string =>
  phases
    .flatMap((phase) => {
      const count = actions.reduce((sum, action) => sum + Number(action.phase === phase), 0)
      return count === 0 ? [] : paintPhase(phase, `${figure(count)} ${phase.toLowerCase().replaceAll("_", " ")}`)
    })
    .join(", ")

const errorOf = ({ error, phase }: Explained): Array<string> => {
  if (!isFailure(phase)) return []
  const lines = (error?.trimEnd() || "(no error was recorded)").split(/\r?\n/)
  const cut = lines.length - errorLines.first - errorLines.last
  if (cut > 1) lines.splice(errorLines.first, cut, `… ${cut} more lines`)
  return lines.map((line) => paint("red", printable(line)))
}

/** One action on a line, and under it its error, each line of which starts with `indent`. */
export const actionLines = (action: Explained, now: number, lead = "", indent = "  "): Array<string> => {
  const facts = [durationOf(action, now), action.attempts > 1 ? `attempt ${action.attempts}` : ""].filter(Boolean)
  const names = [action.id.name, taskOf(action)].filter(Boolean).map(printable)
  return [
    lead + [...names, paintPhase(action.phase), paint("dim", facts.join(", "))].join("  "),
    ...errorOf(action).map((line) => indent + line)
  ]
}

const inOrder = (a: Action, b: Action) => a.startedAt - b.startedAt || (a.id.name < b.id.name ? -1 : 1)

/** A run's actions as a tree. One whose parent has no row is at the top, and says so. */
export const treeLines = (actions: ReadonlyMap<string, Explained>, now: number): Array<string> => {
  const sorted = [...actions.values()].sort(inOrder)
  const children = new Map<string, Array<Explained>>()
  const leadsToFailure = new Set<string>()
  for (const action of sorted) {
    const siblings = children.get(action.parent ?? "") ?? []
    children.set(action.parent ?? "", siblings)
    siblings.push(action)
    let above = isFailure(action.phase) ? action : undefined
    for (; above && !leadsToFailure.has(above.id.name); above = actions.get(above.parent ?? "")) {
      leadsToFailure.add(above.id.name)
    }
  }

  const lines: Array<string> = []
  const placed = new Set<Explained>()
  const unplaced = (siblings: ReadonlyArray<Explained> = []) => siblings.filter((action) => !placed.has(action))

  /** Marks actions and all below them as placed, and gives them all. */
  const foldAway = (tops: ReadonlyArray<Explained>) => {
    const all = new Set(tops)
    for (const action of all) {
      placed.add(action)
      for (const child of unplaced(children.get(action.id.name))) all.add(child)
    }
    return [...all]
  }

  // A stack of work instead of recursion, because a chain of actions can be deeper than the call stack.
  const work: Array<() => void> = []
  const drawSiblings = (siblings: ReadonlyArray<Explained>, indent: string) => {
    const others = siblings.filter(({ id }) => !leadsToFailure.has(id.name))
    const liveFirst = others.toSorted((a, b) => Number(isTerminal(a.phase)) - Number(isTerminal(b.phase)))
    const hidden = foldAway(others.length > fanOut.many ? liveFirst.slice(fanOut.few) : [])
    if (hidden.length > 0) {
      work.push(() => lines.push(`${indent}└─ … ${figure(hidden.length)} more: ${phaseCounts(hidden)}`))
    }
    for (const [index, action] of unplaced(siblings).reverse().entries()) {
      const [branch, rail] = index === 0 && hidden.length === 0 ? ["└─ ", "   "] : ["├─ ", "│  "]
      work.push(() => draw(action, indent + branch, indent.length < deepestIndent * 3 ? indent + rail : indent))
    }
  }
  const draw = (action: Explained, lead: string, indent: string) => {
    placed.add(action)
    const below = unplaced(children.get(action.id.name))
    lines.push(...actionLines(action, now, lead, indent + (below.length > 0 ? "│ " : "  ")))
    drawSiblings(below, indent)
  }
  const finish = () => {
    while (work.length > 0) work.pop()?.()
  }

  const root = actions.get(rootName)
  if (root) draw(root, "", "")
  finish()
  for (const [parent, siblings] of children) {
    if (actions.has(parent) || unplaced(siblings).length === 0) continue
    lines.push(paint("yellow", parent === "" ? "(no parent)" : `${printable(parent)}  (not recorded)`))
    drawSiblings(unplaced(siblings), "")
    finish()
  }
  // What is left has parents that form a cycle.
  for (const action of sorted) {
    if (!placed.has(action)) draw(action, "", "")
    finish()
  }
  return [...lines, "", `${counted(actions.size, "action")}: ${phaseCounts(sorted)}`]
}
