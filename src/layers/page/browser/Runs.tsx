import type { Action } from "../../../domain/idl/flyteidl2/workflow/run_definition_pb.js"
import { useFeed } from "./Feed.js"
import { Field } from "./Field.js"
import { ago, clock, counted, dateTime } from "./Format.js"
import { Empty, Loading, Problem } from "./Notices.js"
import { Badge, lookOf, phases, slugOf } from "./Phases.js"
import { go, Link, type Place, useTitle } from "./Place.js"
import { filtersOf, runPages } from "./RunPages.js"
import { elapsed, summaryOf } from "./Summary.js"

const Filters = ({ at }: { at: Place }) => (
  <div class="toolbar" role="search">
    <h1>Runs</h1>
    <Field name="search" label="Search runs" />
    <Field name="task" label="Task" />
    <Field name="project" label="Project" />
    <Field name="domain" label="Domain" />
    <select
      aria-label="Phase"
      value={at.phase ?? ""}
      onChange={(event) => go({ ...at, phase: event.currentTarget.value, page: undefined })}
    >
      <option value="">Any phase</option>
      {phases.map((phase) => (
        <option value={slugOf(phase)}>{lookOf(phase).label}</option>
      ))}
    </select>
  </div>
)

const RunRow = ({ action }: { action: Action }) => {
  const now = clock.use()
  const root = summaryOf(action)
  const { project, domain, name } = action.id?.run ?? {}
  return (
    <tr>
      <td>
        <Link to={{ project, domain, run: name }}>{name}</Link>
      </td>
      <td>
        <Badge look={lookOf(root.phase)} />
      </td>
      <td class="wide">{root.title}</td>
      <td class="wide muted">
        {project} / {domain}
      </td>
      {root.start === undefined ? <td /> : <td title={dateTime(root.start)}>{ago(root.start, now)}</td>}
      <td class="wide number">{elapsed(root, now)}</td>
    </tr>
  )
}

const moveFocus = (event: KeyboardEvent) => {
  const row = document.activeElement?.closest("tr")
  const next = { ArrowDown: row?.nextElementSibling, ArrowUp: row?.previousElementSibling }[event.key]
  if (!next) return
  event.preventDefault()
  next.querySelector("a")?.focus()
}

const RunTable = ({ roots }: { roots: ReadonlyArray<Action> }) => (
  <table class="runs" aria-label="Runs">
    <thead>
      <tr>
        <th>Run</th>
        <th>Phase</th>
        <th class="wide">Task</th>
        <th class="wide">Project / domain</th>
        <th>Started</th>
        <th class="wide number">Duration</th>
      </tr>
    </thead>
    <tbody onKeyDown={moveFocus}>
      {roots.map((action) => (
        <RunRow key={JSON.stringify(action.id)} action={action} />
      ))}
    </tbody>
  </table>
)

const NoRuns = ({ at }: { at: Place }) =>
  filtersOf(at).length > 0 || at.page ? (
    <Empty title="No run matches">
      <Link to={{}}>Show all runs</Link>
    </Empty>
  ) : (
    <Empty title="No runs yet">A run appears here as soon as its first action is recorded.</Empty>
  )

/** The runs, newest first. */
export const Runs = ({ at }: { at: Place }) => {
  useTitle("Runs")
  const { value: page, error } = useFeed(JSON.stringify(at), runPages(at))
  const roots = page?.runs.flatMap(({ action }) => action ?? []) ?? []
  return (
    <main>
      <Filters at={at} />
      <Problem error={error} />
      <div class="scroller">
        {roots.length > 0 ? <RunTable roots={roots} /> : page ? <NoRuns at={at} /> : !error && <Loading />}
      </div>
      <nav class="footer" aria-label="Pages">
        <span>{page && counted(roots.length, "run") + (at.page || page.token ? " on this page" : "")}</span>
        {at.page && <Link to={{ ...at, page: undefined }}>← Newest</Link>}
        {page?.token && <Link to={{ ...at, page: page.token }}>Older →</Link>}
      </nav>
    </main>
  )
}
