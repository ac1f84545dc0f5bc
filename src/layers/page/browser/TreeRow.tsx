import { duration, percent } from "./Format.js"
import { Icon } from "./Icon.js"
import { Badge, Counts, type Look, lookOf } from "./Phases.js"
import type { TreeNode } from "./RunTree.js"
import { elapsed, type Span } from "./Summary.js"

/** In pixels. Rows are all alike, so a row's place follows from its number. */
export const rowHeight = 28

/** Deeper levels are not indented further. */
const maxIndent = 12

const notRecorded: Look = { label: "Not recorded", icon: "warning", tone: "warn" }

/** The stretch of time that the bars share. */
export interface Timeline {
  readonly start: number
  readonly length: number
  readonly now: number
}

const Bar = ({ span: { start, end, isOpen }, timeline }: { span: Span; timeline: Timeline }) =>
  start !== undefined && (
    <span
      class={isOpen ? "bar open" : "bar"}
      style={{
        left: percent((start - timeline.start) / timeline.length),
        width: percent(Math.max((isOpen ? timeline.now : (end ?? start)) - start, 0) / timeline.length)
      }}
    />
  )

/** The columns' names, and the time axis. */
export const TreeHead = ({ timeline }: { timeline: Timeline }) => (
  <div class="row head" aria-hidden="true">
    <span>Action</span>
    <span class="wide">Phase</span>
    <span class="number">Duration</span>
    <span class="axis">
      <span>0s</span>
      <span class="wide">{duration(timeline.length / 2)}</span>
      <span>{duration(timeline.length)}</span>
    </span>
  </div>
)

interface Props {
  readonly node: TreeNode
  readonly index: number
  readonly id: string | undefined
  readonly isSelected: boolean
  readonly timeline: Timeline
  readonly onSelect: () => void
  readonly onToggle: () => void
}

/** One action: its name, the counts of its descendants, its phase and its bar. */
export const TreeRow = ({ node, index, id, isSelected, timeline, onSelect, onToggle }: Props) => {
  const { action, counts, name } = node
  const look = action ? lookOf(action.phase) : notRecorded
  const toggle = (event: Event) => {
    event.stopPropagation()
    onToggle()
  }
  return (
    <div
      id={id}
      class={`row ${look.tone}`}
      style={{ top: `${index * rowHeight}px`, "--indent": Math.min(node.level - 1, maxIndent) }}
      role="treeitem"
      aria-level={node.level}
      aria-posinset={node.position}
      aria-setsize={node.siblings}
      aria-expanded={node.isParent ? !node.isCollapsed : undefined}
      aria-selected={isSelected}
      onClick={onSelect}
    >
      <span class="name">
        <span class="twisty" onClick={node.isParent ? toggle : undefined}>
          {node.isParent && <Icon name="chevron" />}
        </span>
        <bdi class="title">{action?.title ?? name}</bdi>
        {action && action.title !== name && <bdi class="id">{name}</bdi>}
        {action && action.attempts > 1 && <span class="tag wide">attempt {action.attempts}</span>}
        {counts && node.children.length > 0 && <Counts counts={counts} />}
      </span>
      <Badge look={look} />
      <span class="number">{action && elapsed(action, timeline.now)}</span>
      <span class="track">{action && <Bar span={action} timeline={timeline} />}</span>
    </div>
  )
}
