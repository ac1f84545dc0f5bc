import { Cause, Effect, Exit, Fiber, Stream } from "effect"
import type { Action as Shown } from "../../src/domain/Action.js"
import { actionId } from "../support/Records.js"
import type { Database } from "./Database.js"
import { attemptOf, hasEnded, show, type State } from "./History.js"
import { longestDelay, type World } from "./World.js"

interface Viewer {
  readonly title: string
  /** The actions that it must end up showing. */
  readonly names: ReadonlyArray<string>
  /** Whether its stream closes with its action. */
  readonly ends: boolean
  readonly shown: Map<string, State>
  fiber?: Fiber.RuntimeFiber<void, unknown>
}

const agree = (a: State | undefined, b: State) => a?.phase === b.phase && attemptOf(a) === attemptOf(b)

/** Users who open streams, read them at their own pace and drop some. */
export const makeViewers = (world: World, { history, queries }: Database) => {
  const { time } = world
  const viewers = new Set<Viewer>()
  const run = actionId()

  const drop = (viewer: Viewer) => viewers.delete(viewer) && time.fork(Fiber.interrupt(viewer.fiber))

  const view = <A, E>(
    what: Omit<Viewer, "shown">,
    stream: Stream.Stream<A, E>,
    actionsOf: (message: A) => ReadonlyArray<Shown>
  ) => {
    const viewer: Viewer = { ...what, shown: new Map() }
    const { shown, title } = viewer
    const isSlow = world.chance(0.3)
    const read = (message: A) => {
      for (const action of actionsOf(message)) {
        const { name } = action.id
        world.log(() => `${title} shows ${name} ${show(action)}`)
        shown.set(name, action)
        if (!history.actions.get(name).states.some((state) => agree(state, action))) {
          world.fail("streams", `${title} showed ${name} as ${show(action)}, which its row never was`)
        }
      }
      return isSlow && !world.isCalm ? Effect.sleep(world.pause(longestDelay)) : Effect.void
    }
    viewers.add(viewer)
    viewer.fiber = time.fork(Stream.runForEach(stream, read))
    viewer.fiber.addObserver((exit) => {
      if (!viewers.delete(viewer)) return
      if (Exit.isFailure(exit)) {
        // Opening can be refused: there is no row yet, or the database is away.
        if (shown.size > 0 || Cause.isDie(exit.cause)) world.fail("streams", `${title}: ${Cause.pretty(exit.cause)}`)
      } else if (viewer.ends && [...shown.values()].some(hasEnded)) world.count("stream ended")
      else world.fail("streams", `${title} closed before a final state`)
    })
    time.after(world.pause(3 * longestDelay), () => world.strikes("dropped stream", 0.3) && drop(viewer))
  }

  const open = () => {
    const names = [...history.actions.keys()]
    const name = world.pick(names)
    const watch = () =>
      view({ title: `watch ${name}`, names: [name], ends: true }, queries.watch(actionId(name)), Array.of)
    world.pick([
      watch,
      watch,
      () => view({ title: "watchRun", names: ["a0"], ends: true }, queries.watchRun(run), Array.of),
      () => view({ title: "watchRuns", names: ["a0"], ends: false }, queries.watchRuns(), (runs) => runs),
      () =>
        view({ title: "watchActions", names, ends: false }, queries.watchActions(run), (entries) =>
          entries.map(({ action }) => action)
        )
    ])()
  }

  /** An open stream that does not show its rows as they are, or that should have closed. */
  const problem = (): string | undefined => {
    for (const { ends, names, shown, title } of viewers) {
      for (const name of names) {
        const { isRestored, row } = history.actions.get(name)
        // A tree has no place for a child whose parent has no row.
        if (row === undefined || (title === "watchActions" && history.actions.get("a0").row === undefined)) continue
        if (title === "watchRuns" && isRestored && !agree(shown.get(name), row)) {
          if (!world.counts.has("run list restored")) world.count("run list restored")
        } else if (!agree(shown.get(name), row))
          return `${title} shows ${name} as ${show(shown.get(name))}, not ${show(row)}`
        if (ends && hasEnded(row)) return `${title} is still open`
      }
    }
    return undefined
  }

  return { open, problem, close: () => viewers.forEach(drop) }
}
