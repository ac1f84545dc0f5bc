import { ActionPhase } from "../../../domain/idl/flyteidl2/common/phase_pb.js"
import { count } from "./Format.js"
import { Icon, type IconName } from "./Icon.js"

/** The colours that carry meaning. Each is a CSS class. */
export type Tone = "good" | "busy" | "warn" | "bad" | "idle"

/** How a phase is shown: by a word and a shape, besides its colour. */
export interface Look {
  readonly label: string
  readonly icon: IconName
  readonly tone: Tone
}

const looks = new Map<ActionPhase, Look>([
  [ActionPhase.SUCCEEDED, { label: "Succeeded", icon: "check", tone: "good" }],
  [ActionPhase.RECOVERED, { label: "Recovered", icon: "again", tone: "good" }],
  [ActionPhase.FAILED, { label: "Failed", icon: "cross", tone: "bad" }],
  [ActionPhase.TIMED_OUT, { label: "Timed out", icon: "clock", tone: "bad" }],
  [ActionPhase.ABORTED, { label: "Aborted", icon: "slash", tone: "warn" }],
  [ActionPhase.PAUSED, { label: "Paused", icon: "pause", tone: "warn" }],
  [ActionPhase.RUNNING, { label: "Running", icon: "play", tone: "busy" }],
  [ActionPhase.INITIALIZING, { label: "Initializing", icon: "dots", tone: "busy" }],
  [ActionPhase.WAITING_FOR_RESOURCES, { label: "Waiting", icon: "dots", tone: "idle" }],
  [ActionPhase.QUEUED, { label: "Queued", icon: "ring", tone: "idle" }]
])

/** The phases, in the order in which they are listed. */
export const phases = [...looks.keys()]

/** A phase that a newer Flyte added is shown as unknown. */
export const lookOf = (phase: ActionPhase): Look => looks.get(phase) ?? { label: "Unknown", icon: "ring", tone: "idle" }

/** A phase's name in URLs. */
export const slugOf = (phase: ActionPhase): string => ActionPhase[phase].toLowerCase()

/** The phase that a URL names. */
export const phaseNamed = (slug: string | undefined): ActionPhase | undefined =>
  phases.find((phase) => slugOf(phase) === slug)

/** A phase's icon and word. */
export const Badge = ({ look }: { look: Look }) => (
  <span class={`badge ${look.tone}`}>
    <Icon name={look.icon} />
    <span>{look.label}</span>
  </span>
)

/** Numbers of actions, by phase. */
export type PhaseCounts = Readonly<Record<number, number>>

/** An icon and a number for each phase that has any action. */
export const Counts = ({ counts }: { counts: PhaseCounts }) => (
  <span class="counts">
    {[...looks].map(([phase, { icon, label, tone }]) => {
      const number = counts[phase]
      if (!number) return null
      const text = `${count(number)} ${label.toLowerCase()}`
      return (
        <span key={phase} class={`badge ${tone}`} role="img" aria-label={text} title={text}>
          <Icon name={icon} />
          {count(number)}
        </span>
      )
    })}
  </span>
)
