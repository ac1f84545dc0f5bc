import { createClient } from "@connectrpc/connect"
import { Args, Command, Options } from "@effect/cli"
import { Effect, Schedule, Stream } from "effect"
import type { Action } from "../../domain/Action.js"
import { rootName, type RunId } from "../../domain/ActionId.js"
import type { QueryError } from "../../domain/Errors.js"
import { runIdentifier } from "../../domain/Identifiers.js"
import { RunService as FlyteRunService } from "../../domain/idl/flyteidl2/workflow/run_service_pb.js"
import { isFailure, isTerminal } from "../../domain/Phase.js"
import type { RunService } from "../../services/RunService.js"
import * as Channel from "../connect/Channel.js"
import { queryError } from "../connect/ClientErrors.js"
import * as ConnectClient from "../connect/ConnectClient.js"
import { actionOf } from "../connect/ReadMessages.js"
import { askFlags, askOptions, listAll, withAdvice } from "./Asking.js"
import { UsageError } from "./Exit.js"
import { isInteractive } from "./Output.js"
import type { Explained } from "./TreeLines.js"
import { changesView, printTree, screenView, type View } from "./TreeView.js"

type Runs = RunService["Type"]

const namesakesShown = 10
const errorsAtOnce = 32
const reconnecting = Schedule.spaced("1 second")

/** A quiet run and a dead connection look alike, so a stream that is silent for this long is opened again. */
const longestSilence = "60 seconds"

const pathOf = ({ domain, project, run }: RunId) => `${project}/${domain}/${run}`
const unknownRun = (text: string) => new UsageError({ message: `no run ${JSON.stringify(text)} is recorded` })

const findRun = (service: Runs, text: string): Effect.Effect<RunId, UsageError | QueryError> =>
  Effect.gen(function* () {
    const [, project, domain, run] = /^(?:([^/]+)\/([^/]+)\/)?([^/]+)$/.exec(text) ?? []
    if (run === undefined) return yield* new UsageError({ message: "give the run as NAME or PROJECT/DOMAIN/NAME" })
    if (project !== undefined && domain !== undefined) return { project, domain, run }
    const filters = [{ field: "run_name", function: "EQUAL", values: [run] }] as const
    const ids = (yield* listAll(service, { of: "runs", filters, limit: namesakesShown })).map(({ id }) => id)
    if (ids.length > 1) {
      return yield* new UsageError({
        message: `several runs have that name: give one of ${ids.map(pathOf).join(", ")}`
      })
    }
    return ids[0] ?? (yield* unknownRun(text))
  })

/** A run's actions by name, as far as they are known. */
const makeTree = (service: Runs, id: RunId) => {
  const actions = new Map<string, Explained>()
  const isNews = ({ attempts, id, phase }: Action) => {
    const known = actions.get(id.name)
    // An error can be recorded after its failure.
    return known?.phase !== phase || known.attempts !== attempts || (isFailure(phase) && known.error === undefined)
  }
  const explain = (action: Action): Effect.Effect<Explained, QueryError> =>
    service.get(action.id).pipe(
      Effect.map(({ error }) => ({ ...action, error: error?.message })),
      Effect.catchTag("ActionNotFound", () => Effect.succeed(action))
    )

  /** Takes in states, and gives those that changed. */
  const take = (states: ReadonlyArray<Action>) =>
    Effect.map(
      Effect.forEach(
        states.filter(isNews),
        (action) => (isFailure(action.phase) ? explain(action) : Effect.succeed(action)),
        {
          concurrency: errorsAtOnce
        }
      ),
      (news: ReadonlyArray<Explained>) =>
        news.filter((action) => {
          const known = actions.get(action.id.name)
          actions.set(action.id.name, action)
          return known?.phase !== action.phase || known.attempts !== action.attempts || known.error !== action.error
        })
    )

  // Sorted by what never changes, so that no action slips between two pages.
  const read = Effect.flatMap(listAll(service, { of: id, sort: [{ field: "name", descending: false }] }), take)
  return { actions, take, read, hasEnded: () => isTerminal(actions.get(rootName)?.phase ?? "QUEUED") }
}

/** Follows a run until its root has ended, through any outage. */
const follow = (channel: Channel.Channel, id: RunId, tree: ReturnType<typeof makeTree>, view: View) => {
  let isLost = false
  const setLost = (reason: string | undefined) =>
    Effect.suspend(() => {
      if (isLost === (reason !== undefined)) return Effect.void
      isLost = !isLost
      return view.notice(reason && `Reconnecting: ${reason}`)
    })
  return channel
    .stream((transport, options) =>
      createClient(FlyteRunService, transport).watchActions({ runId: runIdentifier(id) }, options)
    )
    .pipe(
      Stream.mapError(queryError),
      Stream.timeout(longestSilence),
      Stream.tap(() => setLost(undefined)),
      Stream.mapEffect(({ enrichedActions }) =>
        tree.take(enrichedActions.flatMap(({ action }) => (action ? actionOf(action) : [])))
      ),
      Stream.tap(view.changed),
      Stream.takeUntil(tree.hasEnded),
      Stream.runDrain,
      // The root's end can arrive ahead of its children's. A token that no longer works is refused here.
      Effect.catchAll((error) => setLost(error.message)),
      Effect.zipRight(Effect.flatMap(tree.read, view.changed)),
      Effect.tapError(({ message }) => setLost(message)),
      Effect.retry({ schedule: reconnecting, while: (error) => error._tag !== "RequestRefused" }),
      Effect.repeat({ schedule: reconnecting, until: tree.hasEnded })
    )
}

const flags = {
  run: Args.text({ name: "run" }).pipe(Args.withDescription("The run's name, or PROJECT/DOMAIN/NAME.")),
  watch: Options.boolean("watch").pipe(Options.withDescription("Follow the run until it ends.")),
  ...askFlags
}

/** One run's actions, from a running service. */
export const treeCommand = Command.make("tree", flags, (flags) =>
  Effect.gen(function* () {
    const options = yield* askOptions(flags)
    const service = yield* ConnectClient.make(options)
    const id = yield* findRun(service, flags.run)
    const tree = makeTree(service, id)
    const first = yield* tree.read
    if (first.length === 0) return yield* unknownRun(flags.run)
    if (!flags.watch) return yield* printTree(tree.actions, flags.json)

    const channel = yield* Channel.make(options)
    const watch = (view: View) => (tree.hasEnded() ? Effect.void : follow(channel, id, tree, view))
    const changes = changesView(flags.json)
    if (flags.json) return yield* Effect.zipRight(changes.changed(first), watch(changes))
    if (isInteractive()) {
      const redrawing = Effect.scoped(Effect.flatMap(screenView(tree.actions), watch))
      return yield* Effect.ensuring(redrawing, printTree(tree.actions, false))
    }
    yield* Effect.zipRight(printTree(tree.actions, false), watch(changes))
  }).pipe(Effect.scoped, Effect.asVoid, Effect.catchTags({ Unavailable: withAdvice, RequestRefused: withAdvice }))
).pipe(Command.withDescription("Show a run's actions as a tree, with the error of each that failed."))
