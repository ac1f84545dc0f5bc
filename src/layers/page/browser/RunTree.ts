import type { ActionPhase } from "../../../domain/idl/flyteidl2/common/phase_pb.js"
import type { EnrichedAction } from "../../../domain/idl/flyteidl2/workflow/run_definition_pb.js"
import { type Summary, summaryOf } from "./Summary.js"

/** An action in its run. The last four fields say where the latest `rows` put it. */
export interface TreeNode {
  readonly name: string
  /** Absent if it has no row, and is known only as the parent of others. */
  action?: Summary
  /** Its descendants, by phase. */
  counts?: Readonly<Record<number, number>>
  parent?: TreeNode
  readonly children: Array<TreeNode>
  isCollapsed: boolean
  level: number
  position: number
  siblings: number
  isParent: boolean
}

/** Which actions to show, with their ancestors. */
export interface TreeFilter {
  readonly text: string
  readonly phase: ActionPhase | undefined
}

const byStart = (a: TreeNode, b: TreeNode): number =>
  (a.action?.start ?? Number.MAX_VALUE) - (b.action?.start ?? Number.MAX_VALUE) || (a.name < b.name ? -1 : 1)

const isWithin = (node: TreeNode | undefined, ancestor: TreeNode): boolean => {
  while (node !== undefined && node !== ancestor) node = node.parent
  return node !== undefined
}

/** A run's actions, which may arrive in any order, and the rows that show them. Nothing recurses: runs can be deep. */
export class RunTree {
  readonly nodes = new Map<string, TreeNode>()
  /** Every recorded action, by phase. */
  readonly totals: Record<number, number> = {}
  /** The number of recorded actions. The other nodes are parents without a row. */
  size = 0
  /** The actions that have not ended. */
  open = 0
  /** The earliest and the latest time that any action has. */
  start = Infinity
  end = -Infinity

  private readonly tops = new Set<TreeNode>()
  private readonly unsorted = new Set<TreeNode>()
  private shown: { readonly filter: TreeFilter; readonly rows: ReadonlyArray<TreeNode> } | undefined

  /** Takes new states. */
  apply(entries: ReadonlyArray<EnrichedAction>): void {
    for (const { action, childrenPhaseCounts } of entries) {
      if (action !== undefined) this.put(summaryOf(action)).counts = childrenPhaseCounts
    }
  }

  /** Hides or shows a node's descendants. */
  setCollapsed(node: TreeNode, isCollapsed: boolean): void {
    if (node.isCollapsed !== isCollapsed) this.shown = undefined
    node.isCollapsed = isCollapsed
  }

  /** Expands all that hides a node. */
  reveal(node: TreeNode): void {
    for (let above = node.parent; above; above = above.parent) this.setCollapsed(above, false)
  }

  /** The rows from top to bottom. They are worked out again only when something has moved. */
  rows(filter: TreeFilter): ReadonlyArray<TreeNode> {
    if (this.shown?.filter.text !== filter.text || this.shown.filter.phase !== filter.phase) {
      this.shown = { filter, rows: this.flatten(this.matching(filter)) }
    }
    return this.shown.rows
  }

  private node(name: string): TreeNode {
    let node = this.nodes.get(name)
    if (node === undefined) {
      node = { name, children: [], isCollapsed: false, level: 1, position: 1, siblings: 1, isParent: false }
      this.nodes.set(name, node)
      this.tops.add(node)
    }
    return node
  }

  private put(action: Summary): TreeNode {
    const node = this.node(action.name)
    const before = node.action
    node.action = action
    if (before === undefined) this.link(node, action.parent)
    else this.tally(before, -1)
    this.tally(action, 1)
    this.start = Math.min(this.start, action.start ?? Infinity)
    this.end = Math.max(this.end, action.end ?? action.start ?? -Infinity)

    const hasMoved = before === undefined || before.start !== action.start
    if (hasMoved && node.parent) this.unsorted.add(node.parent)
    if (hasMoved || before.title !== action.title || this.shown?.filter.phase !== undefined) this.shown = undefined
    return node
  }

  private tally({ phase, isOpen }: Summary, change: number): void {
    this.totals[phase] = (this.totals[phase] ?? 0) + change
    this.size += change
    if (isOpen) this.open += change
  }

  private link(node: TreeNode, parentName: string): void {
    if (parentName === "" || parentName === node.name) return
    const parent = this.node(parentName)
    // A link that would close a cycle is left out.
    if (node.children.length > 0 && isWithin(parent, node)) return
    node.parent = parent
    parent.children.push(node)
    this.tops.delete(node)
  }

  private matching({ text, phase }: TreeFilter): ReadonlySet<TreeNode> | undefined {
    if (text === "" && phase === undefined) return undefined
    const wanted = text.toLowerCase()
    const kept = new Set<TreeNode>()
    for (const node of this.nodes.values()) {
      if (phase !== undefined && node.action?.phase !== phase) continue
      if (!node.name.toLowerCase().includes(wanted) && !node.action?.title.toLowerCase().includes(wanted)) continue
      for (let above: TreeNode | undefined = node; above && !kept.has(above); above = above.parent) kept.add(above)
    }
    return kept
  }

  private flatten(kept: ReadonlySet<TreeNode> | undefined): ReadonlyArray<TreeNode> {
    for (const { children } of this.unsorted) children.sort(byStart)
    this.unsorted.clear()
    const rows: Array<TreeNode> = []
    const stack: Array<TreeNode> = []
    const keep = (nodes: Array<TreeNode>) => (kept ? nodes.filter((node) => kept.has(node)) : nodes)
    const push = (nodes: ReadonlyArray<TreeNode>, level: number) =>
      nodes.toReversed().forEach((node, fromEnd) => {
        node.level = level
        node.position = nodes.length - fromEnd
        node.siblings = nodes.length
        stack.push(node)
      })
    push(keep([...this.tops].sort(byStart)), 1)
    for (let node = stack.pop(); node; node = stack.pop()) {
      rows.push(node)
      const children = keep(node.children)
      node.isParent = children.length > 0
      if (node.isParent && !node.isCollapsed) push(children, node.level + 1)
    }
    return rows
  }
}
