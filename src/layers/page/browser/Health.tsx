import { useEffect } from "preact/hooks"
import type { Status } from "../../../services/Status.js"
import { getJson } from "./Api.js"
import { type Feed, polling, reconnect, useFeed } from "./Feed.js"
import { ago, count, counted, duration } from "./Format.js"
import { Icon } from "./Icon.js"
import type { Look, Tone } from "./Phases.js"

const refreshMs = 1_000

/** Reports that are younger are merely on their way. */
const noticeableWaitMs = 2_000

// The page and its server are one build, so the answer has this type.
const statuses = polling(refreshMs, (signal) => getJson("status", signal) as Promise<Status>)

const isWaiting = ({ watcher }: Status) => (watcher?.oldestUnreportedMs ?? 0) > noticeableWaitMs

/** The answer to "is anything missing?", and its grounds. */
const verdictOf = ({ value: status, error }: Feed<Status>): readonly [Look, string] => {
  const warning = (label: string, tone: Tone = "warn"): Look => ({ label, icon: "warning", tone })
  if (error) return [warning("Disconnected", "bad"), "The recorder does not answer. Trying again…"]
  if (!status) return [{ label: "Connecting…", icon: "dots", tone: "idle" }, "Waiting for the recorder."]
  const { problems, unreadable, watcher } = status
  if (problems.length > 0) return [warning("Actions may be missing", "bad"), problems.join(" ")]
  if (!watcher) return [{ label: "Serving", icon: "ring", tone: "idle" }, "This process watches no cluster."]
  if (isWaiting(status)) return [warning("Catching up"), `${counted(watcher.unreported, "action")} to record.`]
  const conflicting = watcher.lastSweep?.conflicting ?? 0
  if (conflicting > 0) return [warning("Rows conflict"), `Run an audit to see the ${counted(conflicting, "row")}.`]
  if (unreadable > 0) return [warning("Not all was readable"), `The log names ${counted(unreadable, "snapshot")}.`]
  return [
    { label: "Nothing is missing", icon: "check", tone: "good" },
    `As of the last sweep. Watching ${counted(watcher.tracked, "TaskAction")}.`
  ]
}

const Figure = (props: { name: string; value: string; note?: string | false | undefined; tone?: Tone | false }) => (
  <div class={props.tone || undefined}>
    <dt>{props.name}</dt>
    <dd>
      {props.value}
      {props.note && <small>{props.note}</small>}
    </dd>
  </div>
)

const Figures = ({ status, isStale }: { status: Status; isStale: boolean }) => {
  const { lag, now, rowsHealed, watcher } = status
  if (!watcher) return null
  const sweep = watcher.lastSweep
  const mended = sweep ? sweep.missing + sweep.behind + sweep.unexplained + sweep.vanished : 0
  return (
    <dl class={isStale ? "figures stale" : "figures"}>
      <Figure
        name="Backlog"
        value={count(watcher.unreported)}
        note={isWaiting(status) && `oldest ${duration(watcher.oldestUnreportedMs)}`}
        tone={isWaiting(status) && "warn"}
      />
      <Figure name="Lag" value={lag ? duration(lag.medianMs) : "–"} note={lag && `p99 ${duration(lag.p99Ms)}`} />
      <Figure name="Rows healed" value={count(rowsHealed)} />
      <Figure
        name="Last sweep"
        value={sweep ? ago(sweep.finishedAt, now) : "–"}
        note={sweep && `${count(sweep.examined)} checked, ${count(mended)} mended`}
      />
    </dl>
  )
}

/** Whether anything is missing, and the figures behind the answer. */
export const Health = () => {
  const feed = useFeed("status", statuses)
  const isDown = feed.error !== undefined
  // The end of a disconnection is the time for every other feed to try again.
  useEffect(() => (isDown ? reconnect : undefined), [isDown])
  const [{ icon, label, tone }, grounds] = verdictOf(feed)
  return (
    <section class="health" aria-label="Recorder health">
      <div class={`verdict ${tone}`}>
        <Icon name={icon} />
        <div>
          <strong role="status">{label}</strong>
          <span class="muted">{grounds}</span>
        </div>
      </div>
      {feed.value && <Figures status={feed.value} isStale={isDown} />}
    </section>
  )
}
