/** The run that the demo plays: a timetable of TaskActions, in seconds. */
import { Array as Arr, Clock, Effect } from "effect"
import { type ActionId, rootName } from "../../domain/ActionId.js"
import { MemoryCluster } from "../memory/MemoryCluster.js"
import { taskAction, type TaskActionPhase } from "../memory/TaskActionBuilder.js"

/** The run's identity. */
export const demoRun = { project: "forecasts", domain: "development", run: "weekly-demand" }

/** A task that ends early. From then on the watch has no reason to look at it. */
export const earlyTask: ActionId = { ...demoRun, name: "load-sales" }

/** The second in which the root ends. */
export const lastSecond = 17

interface Planned {
  readonly name: string
  readonly parent?: string
  readonly task: string
  readonly start: number
  readonly end: number
  /** The second in which its second attempt starts. */
  readonly retry?: number
  readonly error?: string
}

const storesPerRegion = 6

const mishaps: Readonly<Record<string, Partial<Planned>>> = {
  "north-2": { retry: 5, end: 11 },
  "south-4": { end: 10, error: "ValueError: the store has 9 days of sales, and the model needs 28" }
}

const region = (name: string, index: number): ReadonlyArray<Planned> => {
  const start = 2 + 2 * index
  const stores = Arr.makeBy(storesPerRegion, (store): Planned => {
    const id = `${name}-${store + 1}`
    const begins = start + Math.floor(store / 2)
    const end = begins + 3 + ((store + index) % 3)
    return { name: id, parent: name, task: "fit_store", start: begins, end, ...mishaps[id] }
  })
  const end = Math.max(...stores.map((store) => store.end))
  return [{ name, parent: rootName, task: "fit_region", start, end }, ...stores]
}

const timetable: ReadonlyArray<Planned> = [
  { name: rootName, task: "forecast", start: 0, end: lastSecond },
  { name: earlyTask.name, parent: rootName, task: "load_sales", start: 0, end: 2 },
  ...["north", "south", "east", "west"].flatMap(region),
  { name: "report", parent: rootName, task: "publish", start: lastSecond - 2, end: lastSecond }
]

/** The phase that an action enters in this second, if any. */
const phaseAt = ({ end, error, retry, start }: Planned, second: number): TaskActionPhase | undefined => {
  if (second === end) return error === undefined ? "SUCCEEDED" : "FAILED"
  if (second === start || second === retry) return "QUEUED"
  return second - 1 === start || second - 1 === retry ? "RUNNING" : undefined
}

/** Gives the function that plays one second, by changing the cluster as Flyte's executor would. */
export const make: Effect.Effect<(second: number) => Effect.Effect<void>, never, MemoryCluster> = Effect.map(
  MemoryCluster,
  (cluster) => {
    const playedAt = new Map<number, number>()
    return Effect.fnUntraced(function* (second: number) {
      const now = yield* Clock.currentTimeMillis
      playedAt.set(second, now)
      for (const planned of timetable) {
        const { error, name, parent, retry = Infinity, start, task } = planned
        const phase = phaseAt(planned, second)
        if (phase === undefined) continue
        const times = { createdAt: playedAt.get(start), endedAt: now }
        const state = { phase, error, attempts: second >= retry ? 2 : 1 }
        yield* cluster.apply(
          taskAction({ ...demoRun, name, parent, task: { name: `demand.${task}` }, ...times, ...state })
        )
      }
    })
  }
)
