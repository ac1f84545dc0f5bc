import { toBinary } from "@bufbuild/protobuf"
import { Context, Effect, Either, Layer, Metric, Option, Schedule, Stream, Struct } from "effect"
import type { Action, ActionDetails } from "../domain/Action.js"
import { type ActionId, rootName, type RunId } from "../domain/ActionId.js"
import { actionOf, type Snapshot } from "../domain/ActionRow.js"
import { type TreeEntry, treeFilterOf } from "../domain/ActionTree.js"
import {
  type ActionError,
  ActionNotFound,
  invalidArgument,
  limitExceeded,
  type QueryError,
  RequestRefused,
  StatusCode
} from "../domain/Errors.js"
import { groupedRuns, groupsOf } from "../domain/Groups.js"
import {
  type ActionAttempt,
  type ClusterEvent,
  ClusterEventSchema,
  type TaskGroup
} from "../domain/idl/flyteidl2/workflow/run_definition_pb.js"
import { pageOf, planOf } from "../domain/ListPlan.js"
import type { Filter } from "../domain/ListQuery.js"
import { isTerminal, phaseOf } from "../domain/Phase.js"
import { actionIdProblem, type Problem, runIdProblem } from "../domain/Validation.js"
import { ActionReader, rootOf } from "./ActionReader.js"
import type { ActionRepository } from "./ActionRepository.js"
import * as DetailsFeed from "./live/DetailsFeed.js"
import * as HintRouter from "./live/HintRouter.js"
import * as RowFeeds from "./live/RowFeeds.js"
import * as TreeFeed from "./live/TreeFeed.js"
import { openStreams } from "./Metrics.js"
import type { RunService } from "./RunService.js"

/** The streams that may be open at once. Each takes about 130 KB, with its connection. */
export const maxOpenStreams = 5_000

/** The runs that `watchRuns` starts with, and the time between two answers of `watchGroups`. Both are Flyte's. */
const firstRuns = 100
const groupsInterval = "5 seconds"

/** Every read of what was recorded. An open stream outlasts an outage of the database, and its slow reader skips states. */
export class RunQueries extends Context.Tag("flyte-recorder/RunQueries")<
  RunQueries,
  Pick<RunService["Type"], "get" | "getRun" | "list" | "watch"> & {
    /** The details of a run's root, from when it has a row until it ends. */
    readonly watchRun: (id: RunId) => Stream.Stream<ActionDetails, QueryError>
    /** Up to 100 runs that meet the filters, and then, without end, those that change. */
    readonly watchRuns: (filters?: ReadonlyArray<Filter>) => Stream.Stream<ReadonlyArray<Action>, QueryError>
    /**
     * A run's tree, parents first, and then, without end, the entries that change. The first counts are complete.
     * The filters are VALUE_IN on `PHASE` and CONTAINS_CASE_INSENSITIVE on `NAME`.
     */
    readonly watchActions: (
      id: RunId,
      filters?: ReadonlyArray<Filter>
    ) => Stream.Stream<ReadonlyArray<TreeEntry>, QueryError>
    /** The Kubernetes events of an attempt, each once, until the attempt or its action ends. */
    readonly watchClusterEvents: (
      id: ActionId,
      attempt: number
    ) => Stream.Stream<ReadonlyArray<ClusterEvent>, ActionError>
    /** The newest 1,000 runs that meet the filters, grouped by task, now and every 5 seconds. */
    readonly watchGroups: (filters?: ReadonlyArray<Filter>) => Stream.Stream<ReadonlyArray<TaskGroup>, QueryError>
    /** Where an action's inputs are, and its outputs once it has succeeded. What was not recorded is empty. */
    readonly dataUris: (
      id: ActionId
    ) => Effect.Effect<{ readonly inputs: string; readonly outputs: string }, ActionError>
    /** Where an attempt's logs are. Refused with the code for "not found" if no event has said. */
    readonly logContext: (
      id: ActionId,
      attempt: number
    ) => Effect.Effect<Pick<ActionAttempt, "logContext" | "cluster" | "startTime" | "endTime">, ActionError>
    /**
     * Each action that changes from now on, in its latest state. It has every commit of this process, and those of other
     * writers whose NOTIFY is heard. A reader that falls 100,000 actions behind fails with `RequestRefused`.
     */
    readonly changes: Stream.Stream<Action, QueryError>
  }
>() {}

const valid = (problem: Problem) => (problem === undefined ? Effect.void : Effect.fail(invalidArgument(problem)))

const found = (id: ActionId) => (snapshot: Snapshot | undefined) =>
  snapshot ? Effect.succeed(snapshot) : Effect.fail(new ActionNotFound({ id: { ...id, name: id.name || rootName } }))

const attemptOf = (details: ActionDetails, attempt: number) =>
  details.history.find((candidate) => candidate.attempt === Math.max(attempt, 1))

const untilEnded = <E>(states: Stream.Stream<ActionDetails, E>) =>
  Stream.takeUntil(states, ({ phase }) => isTerminal(phase))

/** The events that are not in `sent`, which gains them. An event may sort before those that were stored earlier. */
const unsent = (sent: Set<string>, events: ReadonlyArray<ClusterEvent>) =>
  events.filter((event) => {
    const key = Buffer.from(toBinary(ClusterEventSchema, event)).toString("latin1")
    return !sent.has(key) && sent.add(key)
  })

const makeLimiter = Effect.sync(() => {
  let open = 0
  const count = (change: number) => {
    open += change
    return Metric.incrementBy(openStreams, change)
  }
  const slot = Effect.acquireRelease(
    Effect.suspend(() =>
      open < maxOpenStreams ? count(1) : limitExceeded(`${maxOpenStreams} streams are open already`)
    ),
    () => count(-1)
  )
  return <A, E, E2>(stream: Effect.Effect<Stream.Stream<A, E>, E2>) =>
    Stream.unwrapScoped(Effect.zipRight(slot, stream))
})

/** Reads through the `ActionReader`, and hears of commits from the `ActionRepository`. */
export const make = Effect.gen(function* () {
  const reader = yield* ActionReader
  const hints = yield* HintRouter.make
  const readings = yield* DetailsFeed.make(hints)
  const trees = yield* TreeFeed.make(hints)
  const runs = yield* RowFeeds.runs(hints)
  const changes = yield* RowFeeds.changes(hints)
  const limited = yield* makeLimiter

  const read = (id: ActionId, problem: Problem) =>
    Effect.flatMap(valid(problem), () => Effect.flatMap(reader.snapshots([id]), ([snapshot]) => found(id)(snapshot)))
  const get = (id: ActionId) => Effect.map(read(id, actionIdProblem(id)), ({ details }) => details)

  const watch = (id: ActionId): Stream.Stream<ActionDetails, ActionError> =>
    readings(id).pipe(
      Stream.mapEffect((reading) => Effect.map(Effect.flatMap(reading, found(id)), ({ details }) => details)),
      untilEnded,
      (stream) => limited(Effect.as(valid(actionIdProblem(id)), stream))
    )

  return RunQueries.of({
    get,
    getRun: (id) => Effect.map(read(rootOf(id), runIdProblem(id)), ({ details }) => details),
    list: (query) =>
      Effect.flatMap(planOf(query), (plan) => Effect.map(reader.list(plan), (rows) => pageOf(plan, rows))),
    watch,
    watchRun: (id) =>
      readings(rootOf(id)).pipe(
        Stream.filterMap((reading) => Option.fromNullable(Either.getOrUndefined(reading)?.details)),
        untilEnded,
        (stream) => limited(Effect.as(valid(runIdProblem(id)), stream))
      ),
    watchRuns: (filters) => limited(Effect.map(planOf({ of: "runs", filters, limit: firstRuns }), runs)),
    watchActions: (id, filters = []) =>
      limited(
        Effect.map(Effect.zipRight(valid(runIdProblem(id)), treeFilterOf(filters)), (filter) => trees(id, filter))
      ),
    watchClusterEvents: (id, attempt) =>
      Stream.suspend(() => {
        const sent = new Set<string>()
        return watch(id).pipe(
          Stream.map((details) => attemptOf(details, attempt)),
          Stream.takeUntil((state) => state !== undefined && isTerminal(phaseOf(state.phase))),
          Stream.map((state) => unsent(sent, state?.clusterEvents ?? [])),
          Stream.filter((events) => events.length > 0)
        )
      }),
    watchGroups: (filters) =>
      limited(
        Effect.map(planOf({ of: "runs", filters, sort: [{ field: "created_at", descending: true }] }), (plan) => {
          const groups = Effect.map(reader.list({ ...plan, limit: groupedRuns }), (rows) =>
            groupsOf(rows.slice(0, groupedRuns).map(actionOf))
          )
          const again = groups.pipe(Effect.retry(Schedule.spaced(groupsInterval)), Effect.delay(groupsInterval))
          return Stream.concat(groups, Stream.repeatEffect(again))
        })
      ),
    dataUris: (id) =>
      Effect.map(read(id, actionIdProblem(id)), ({ details, inputsUri, outputsUri }) => ({
        inputs: inputsUri,
        outputs:
          details.phase === "SUCCEEDED" || details.phase === "RECOVERED"
            ? details.history.at(-1)?.outputs?.outputUri || outputsUri
            : ""
      })),
    logContext: (id, attempt) =>
      Effect.flatMap(get(id), (details) => {
        const state = attemptOf(details, attempt)
        return state?.logContext
          ? Effect.succeed(Struct.pick(state, "logContext", "cluster", "startTime", "endTime"))
          : new RequestRefused({ code: StatusCode.NotFound, message: `attempt ${attempt} has no log context` })
      }),
    changes: limited(Effect.succeed(changes))
  })
})

/** `RunQueries` over any storage. */
export const layer: Layer.Layer<RunQueries, never, ActionReader | ActionRepository> = Layer.scoped(RunQueries, make)
