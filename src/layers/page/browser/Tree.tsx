import { useLayoutEffect, useRef, useState } from "preact/hooks"
import { clock } from "./Format.js"
import { adjust, go, place } from "./Place.js"
import type { RunTree, TreeFilter, TreeNode } from "./RunTree.js"
import { rowHeight, TreeHead, TreeRow } from "./TreeRow.js"

/** The rows drawn beyond each edge, so that scrolling shows no gap. */
const overscan = 8

const activeId = "active-action"

/** The part of a scrolling element that is in view, in rows. */
const useViewport = () => {
  const ref = useRef<HTMLDivElement>(null)
  const [first, setFirst] = useState(0)
  const [size, setSize] = useState(0)
  const measure = () => {
    setFirst(Math.floor((ref.current?.scrollTop ?? 0) / rowHeight))
    setSize(Math.ceil((ref.current?.clientHeight ?? 0) / rowHeight))
  }
  useLayoutEffect(() => {
    const observer = new ResizeObserver(measure)
    if (ref.current) observer.observe(ref.current)
    return () => observer.disconnect()
  }, [])
  return { ref, first, size, measure }
}

interface Props {
  readonly tree: RunTree
  readonly filter: TreeFilter
  readonly selected: string | undefined
}

/** A run's actions as an ARIA tree. Only the rows in view, and the selected one, are in the document. */
export const Tree = ({ tree, filter, selected }: Props) => {
  const { ref, first, size, measure } = useViewport()
  const [, render] = useState({})
  const now = clock.use()
  const chosen = selected === undefined ? undefined : tree.nodes.get(selected)
  const rows = tree.rows(filter)
  const active = chosen ? rows.indexOf(chosen) : -1

  // The selection is kept in view as rows arrive above it, until the user scrolls away.
  const wasInView = useRef(true)
  useLayoutEffect(() => {
    wasInView.current = true
    if (chosen) tree.reveal(chosen)
    render({})
  }, [chosen])
  useLayoutEffect(() => {
    if (wasInView.current) document.getElementById(activeId)?.scrollIntoView({ block: "nearest" })
  }, [active, size])
  const onScroll = () => {
    const top = (ref.current?.scrollTop ?? 0) / rowHeight
    wasInView.current = active < 0 || (active >= top - 1 && active <= top + size)
    measure()
  }

  const toggle = (node: TreeNode) => {
    tree.setCollapsed(node, !node.isCollapsed)
    render({})
  }
  const select = (node: TreeNode | undefined) => node && adjust({ action: node.name })
  const moveTo = (index: number) => select(rows[Math.max(Math.min(index, rows.length - 1), 0)])
  const node = rows[active]
  const keys: Record<string, () => void> = {
    ArrowDown: () => moveTo(active + 1),
    ArrowUp: () => moveTo(active - 1),
    PageDown: () => moveTo(active + size - 1),
    PageUp: () => moveTo(active - size + 1),
    Home: () => moveTo(0),
    End: () => moveTo(Infinity),
    ArrowRight: () => node?.isParent && (node.isCollapsed ? toggle(node) : moveTo(active + 1)),
    ArrowLeft: () => (node?.isParent && !node.isCollapsed ? toggle(node) : select(node?.parent)),
    Enter: () => (node ? node.isParent && toggle(node) : moveTo(0)),
    Escape: () => adjust({ action: undefined })
  }
  const onKeyDown = (event: KeyboardEvent) => {
    const act = keys[event.key]
    if (act === undefined || event.altKey || event.ctrlKey || event.metaKey) return
    event.preventDefault()
    act()
  }

  const end = tree.open > 0 ? Math.max(now, tree.end) : tree.end
  const timeline = { start: tree.start, length: Math.max(Math.ceil((end - tree.start) / 2000), 1) * 2000, now }
  const from = Math.max(Math.min(first, rows.length - size) - overscan, 0)
  const drawn = Array.from({ length: size + 2 * overscan }, (_, offset) => from + offset)
  if (active >= 0 && !drawn.includes(active)) drawn.splice(active < from ? 0 : drawn.length, 0, active)

  return (
    <div class="tree">
      <TreeHead timeline={timeline} />
      <div
        ref={ref}
        class="scroller"
        role="tree"
        aria-label="Actions"
        aria-activedescendant={active < 0 ? undefined : activeId}
        tabIndex={0}
        onScroll={onScroll}
        onKeyDown={onKeyDown}
      >
        <div class="rows" role="none" style={{ height: `${rows.length * rowHeight}px` }}>
          {drawn.map((index) => {
            const row = rows[index]
            return (
              row && (
                <TreeRow
                  key={row.name}
                  node={row}
                  index={index}
                  id={index === active ? activeId : undefined}
                  isSelected={index === active}
                  timeline={timeline}
                  onSelect={() => go({ ...place.value, action: row.name })}
                  onToggle={() => toggle(row)}
                />
              )
            )
          })}
        </div>
      </div>
    </div>
  )
}
