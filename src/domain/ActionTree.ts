import { Either } from "effect"
import type { Action } from "./Action.js"
import { rootName } from "./ActionId.js"
import { invalidArgument, type RequestRefused } from "./Errors.js"
import { parsePhase, quoted } from "./ListFilter.js"
import type { Filter } from "./ListQuery.js"
import { type Phase, phaseOf } from "./Phase.js"

/** A number of actions by phase. A phase that has emptied stays, at 0, for clients that merge the counts. */
export type PhaseCounts = Partial<Record<Phase, number>>

/** An action in its run's tree. */
export interface TreeEntry {
  readonly action: Action
  /** Whether it or one of its descendants meets the filter. */
  readonly meetsFilter: boolean
  /** The root counts every other action of the run, also those whose parent has no row yet. */
  readonly descendants: PhaseCounts
}

/** Which actions a tree shows. An empty part allows all. */
export interface TreeFilter {
  readonly phases: ReadonlyArray<Phase>
  readonly name: string
}

/** Reads the two filters that Flyte's trees have. */
export const treeFilterOf = (filters: ReadonlyArray<Filter>): Either.Either<TreeFilter, RequestRefused> => {
  const refuse = (message: string) => Either.left(invalidArgument(message))
  const phases = new Set<Phase>()
  let name = ""
  for (const { field, function: fn, values } of filters) {
    if (field === "NAME" && fn === "CONTAINS_CASE_INSENSITIVE") name = values[0]?.toLowerCase() ?? name
    else if (field === "PHASE" && fn === "VALUE_IN") {
      for (const value of values) {
        const phase = parsePhase(value)
        if (phase === undefined) return refuse(`filter on "PHASE" needs a phase, not ${quoted(value)}`)
        phases.add(phaseOf(phase))
      }
    } else {
      return refuse(
        `filter ${fn} on ${quoted(field)} is neither VALUE_IN on PHASE nor CONTAINS_CASE_INSENSITIVE on NAME`
      )
    }
  }
  return Either.right({ phases: [...phases].sort(), name })
}

const meets = ({ name, phases }: TreeFilter, action: Action): boolean =>
  (phases.length === 0 || phases.includes(action.phase)) &&
  (name === "" || (action.task?.name.split(".").at(-1) || action.id.name).toLowerCase().includes(name))

/** Counts by phase, and of the actions that meet the filter. */
type Tally = Map<Phase | "matching", number>

const emptyTally = (): Tally => new Map()

const add = (tally: Tally, key: Phase | "matching", count: number) => tally.set(key, (tally.get(key) ?? 0) + count)

interface Node {
  readonly name: string
  /** Absent while only its children are known. */
  action?: Action
  parent?: Node
  /** Some ancestor: a shortcut to the top. */
  above?: Node
  /** Absent for a leaf. */
  below?: Tally
  visible: boolean
}

const topOf = (node: Node): Node => {
  let top = node
  for (; top.above; top = top.above) top.above = top.above.above ?? top.above
  return top
}

/** The nodes and their ancestors, each once and after its parent. */
const parentsFirst = (nodes: Iterable<Node>): Array<Node> => {
  const ordered = new Set<Node>()
  for (const start of nodes) {
    const path: Array<Node> = []
    for (let node: Node | undefined = start; node && !ordered.has(node); node = node.parent) path.push(node)
    for (const node of path.reverse()) ordered.add(node)
  }
  return [...ordered]
}

/** A run's actions as a tree with counts. They may come in any order, and a batch costs its size plus its ancestors. */
export class ActionTree {
  private readonly nodes = new Map<string, Node>()
  private readonly others: Tally = new Map()

  constructor(private readonly filter: TreeFilter) {}

  /** Takes new states. Gives the names, parents first, of the entries that changed in the view or left it. */
  apply(actions: Iterable<Action>): Array<string> {
    /** What the descendants of a node have gained and its parent has yet to count. */
    const gains = new Map<Node, Tally>()
    const gainsOf = (node: Node) => {
      const tally = gains.get(node) ?? emptyTally()
      gains.set(node, tally)
      return tally
    }
    const touched = Array.from(actions, (action) => this.put(action, gainsOf))
    const root = this.nodes.get(rootName)
    const affected = parentsFirst(root && touched.length > 0 ? [root, ...touched] : touched)
    for (const node of affected.toReversed()) {
      gains.get(node)?.forEach((count, key) => {
        add((node.below ??= emptyTally()), key, count)
        if (node.parent) add(gainsOf(node.parent), key, count)
      })
    }
    return affected.flatMap((node) => {
      const wasVisible = node.visible
      node.visible =
        node.action !== undefined && (meets(this.filter, node.action) || Boolean(node.below?.get("matching")))
      return wasVisible || node.visible ? node.name : []
    })
  }

  /** The names of all entries in the view, parents first. */
  visible(): Array<string> {
    const root = this.nodes.get(rootName)
    return parentsFirst([...(root ? [root] : []), ...this.nodes.values()]).flatMap((node) =>
      node.visible ? node.name : []
    )
  }

  /** The present state of an entry. */
  entry(name: string): TreeEntry | undefined {
    const node = this.nodes.get(name)
    if (node?.action === undefined) return undefined
    const descendants: PhaseCounts = {}
    const tally = name === rootName && node.action.parent === undefined ? this.others : node.below
    tally?.forEach((count, key) => {
      if (key !== "matching") descendants[key] = count
    })
    return { action: node.action, meetsFilter: node.visible, descendants }
  }

  private node(name: string): Node {
    const node = this.nodes.get(name) ?? { name, visible: false }
    this.nodes.set(name, node)
    return node
  }

  private put(action: Action, gainsOf: (node: Node) => Tally): Node {
    const node = this.node(action.id.name)
    const before = node.action
    node.action = action
    const parent = before === undefined && action.parent !== undefined ? this.node(action.parent) : undefined
    // A link that would close a cycle is left out.
    if (parent && topOf(parent) !== node) {
      node.parent = node.above = parent
      node.below?.forEach((count, key) => add(gainsOf(parent), key, count))
    }
    const count = (tally: Tally) => {
      if (before) add(tally, before.phase, -1)
      add(tally, action.phase, 1)
      add(
        tally,
        "matching",
        Number(meets(this.filter, action)) - Number(before !== undefined && meets(this.filter, before))
      )
    }
    if (node.parent) count(gainsOf(node.parent))
    if (node.name !== rootName) count(this.others)
    return node
  }
}
