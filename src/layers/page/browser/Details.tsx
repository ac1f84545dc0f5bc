import { Code, ConnectError } from "@connectrpc/connect"
import { CatalogCacheStatus } from "../../../domain/idl/flyteidl2/core/catalog_pb.js"
import type { ActionDetails } from "../../../domain/idl/flyteidl2/workflow/run_definition_pb.js"
import { runService, timeoutMs } from "./Api.js"
import { Attempt, Failure } from "./Attempt.js"
import { polling, useFeed } from "./Feed.js"
import { clock, dateTime } from "./Format.js"
import { Icon } from "./Icon.js"
import { Empty, Loading, Problem } from "./Notices.js"
import { Badge, lookOf } from "./Phases.js"
import { go, place } from "./Place.js"
import { elapsed, type Summary, summaryOf } from "./Summary.js"

/** Events change no row of the tree. They are polled, because a second stream would hold a second connection. */
const refreshMs = 2_000

interface Id {
  readonly run: Readonly<Record<"project" | "domain" | "name", string>>
  readonly name: string
}

const read = (actionId: Id) => (signal: AbortSignal) =>
  runService.getActionDetails({ actionId }, { signal, timeoutMs }).then(
    ({ details }) => details ?? "missing",
    (error: unknown) => {
      if (ConnectError.from(error).code === Code.NotFound) return "missing" as const
      throw error
    }
  )

const close = () => {
  go({ ...place.value, action: undefined })
  document.querySelector<HTMLElement>("[role=tree]")?.focus()
}

const Facts = ({ details }: { details: ActionDetails }) => {
  const { metadata, status } = details
  const action = summaryOf(details)
  const task = metadata?.spec.case === "task" ? metadata.spec.value : undefined
  const cache = status?.cacheStatus ? CatalogCacheStatus[status.cacheStatus] : undefined
  const facts = {
    Phase: <Badge look={lookOf(action.phase)} />,
    Task: task?.id?.name,
    Version: task?.id?.version,
    Type: task?.taskType ?? metadata?.spec.case,
    Parent: action.parent,
    Group: metadata?.group,
    Started: action.start && dateTime(action.start),
    Ended: action.end && dateTime(action.end),
    Duration: elapsed(action, clock.use()),
    Cache: cache?.replace("CACHE_", "").replace("_", " ").toLowerCase()
  }
  return (
    <dl class="facts">
      {Object.entries(facts).map(([name, value]) =>
        value ? (
          <div key={name}>
            <dt>{name}</dt>
            <dd>{value}</dd>
          </div>
        ) : null
      )}
    </dl>
  )
}

const Body = ({ details }: { details: ActionDetails }) => {
  const { attempts, result } = details
  const error = result.case === "errorInfo" ? result.value : undefined
  return (
    <>
      {error && <Failure error={error} />}
      {result.case === "abortInfo" && result.value.reason && <pre class="message warn">{result.value.reason}</pre>}
      <Facts details={details} />
      <h3>Attempts</h3>
      <ol class="attempts" reversed>
        {attempts.toReversed().map((attempt, index) => (
          <Attempt key={attempt.attempt} attempt={attempt} shownError={index === 0 ? error : undefined} />
        ))}
      </ol>
    </>
  )
}

/** All that is recorded of one action. `known` is its state in the tree: when that changes, it is read again at once. */
export const Details = ({ id, known }: { id: Id; known: Summary | undefined }) => {
  const { value, error } = useFeed(
    JSON.stringify(id),
    polling(refreshMs, read(id)),
    `${known?.phase} ${known?.attempts}`
  )
  return (
    <aside class="details scroller" aria-label="Action details">
      <header>
        <h2>
          <bdi>{known?.title}</bdi> <bdi class="id">{id.name}</bdi>
        </h2>
        <button aria-label="Close details" onClick={close}>
          <Icon name="close" />
        </button>
      </header>
      <Problem error={error} />
      {value === undefined ? (
        !error && <Loading />
      ) : value === "missing" ? (
        <Empty title="Not recorded">The database has no row for this action.</Empty>
      ) : (
        <Body details={value} />
      )}
    </aside>
  )
}
