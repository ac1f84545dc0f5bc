import { useMemo } from "preact/hooks"
import { runService, timeoutMs } from "./Api.js"
import { Details } from "./Details.js"
import { sleep, type Source, useFeed } from "./Feed.js"
import { Field } from "./Field.js"
import { count, counted } from "./Format.js"
import { Icon } from "./Icon.js"
import { Empty, Loading, Problem } from "./Notices.js"
import { Badge, lookOf, phaseNamed, phases, slugOf } from "./Phases.js"
import { go, Link, type Place, useTitle } from "./Place.js"
import { RunTree } from "./RunTree.js"
import { Tree } from "./Tree.js"

/** The pause after each message. The browser draws in it, and the server merges the changes that wait. */
const pauseMs = 8

type RunId = Readonly<Record<"project" | "domain" | "name", string>>

/** Fills the tree from the page's one stream. */
const filling = (tree: RunTree, runId: RunId): Source<RunTree> =>
  async function* (signal) {
    // The stream of a run without rows is silent, which cannot be told from a slow one.
    const { actions } = await runService.listActions({ runId, request: { limit: 1 } }, { signal, timeoutMs })
    if (actions.length === 0) yield tree
    for await (const { enrichedActions } of runService.watchActions({ runId }, { signal })) {
      tree.apply(enrichedActions)
      yield tree
      await sleep(pauseMs)
    }
  }

const PhaseFilter = ({ at, tree }: { at: Place; tree: RunTree }) => (
  <div class="chips" role="group" aria-label="Filter by phase">
    {phases.map((phase) => {
      const total = tree.totals[phase] ?? 0
      const isOn = at.phase === slugOf(phase)
      return (
        (total > 0 || isOn) && (
          <button key={phase} aria-pressed={isOn} onClick={() => go({ ...at, phase: isOn ? "" : slugOf(phase) })}>
            <Badge look={lookOf(phase)} /> <b>{count(total)}</b>
          </button>
        )
      )
    })}
  </div>
)

const Footer = ({ tree }: { tree: RunTree }) => (
  <div class="footer">
    <span>{counted(tree.size, "action")}</span>
    {tree.nodes.size > tree.size && (
      <span class="badge warn">
        <Icon name="warning" /> {counted(tree.nodes.size - tree.size, "parent")} not recorded
      </span>
    )}
    <span class="wide">
      <kbd>↑</kbd> <kbd>↓</kbd> move <kbd>←</kbd> <kbd>→</kbd> fold <kbd>Esc</kbd> close
    </span>
  </div>
)

/** One run: its live tree, and the details of the selected action. */
export const Run = ({ at }: { at: Place }) => {
  const { project = "", domain = "", run: name = "", action } = at
  const runId = { project, domain, name }
  const key = JSON.stringify(runId)
  const tree = useMemo(() => new RunTree(), [key])
  const { value: loaded, error } = useFeed(key, filling(tree, runId))
  const filter = { text: at.search?.trim() ?? "", phase: phaseNamed(at.phase) }
  useTitle(name)

  const content = () => {
    if (loaded === undefined) return !error && <Loading />
    if (tree.size === 0)
      return <Empty title="Nothing is recorded for this run">Actions appear here as soon as they are.</Empty>
    if (tree.rows(filter).length > 0) return <Tree key={key} tree={tree} filter={filter} selected={action} />
    return (
      <Empty title="No action matches">
        <Link to={{ project, domain, run: name, action }}>Show all actions</Link>
      </Empty>
    )
  }

  return (
    <main>
      <div class="toolbar">
        <nav class="crumbs" aria-label="Breadcrumb">
          <Link to={{}}>Runs</Link>
          <Link to={{ project, domain }} class="wide">
            {project} / {domain}
          </Link>
          <h1>{name}</h1>
        </nav>
        <PhaseFilter at={at} tree={tree} />
        <Field name="search" label="Search actions" />
      </div>
      <Problem error={error} />
      <div class="split">
        <div class="pane">{content()}</div>
        {action && <Details id={{ run: runId, name: action }} known={tree.nodes.get(action)?.action} />}
      </div>
      <Footer tree={tree} />
    </main>
  )
}
