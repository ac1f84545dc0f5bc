import { Command, Options } from "@effect/cli"
import { Clock, Console, Effect, Option, Schema } from "effect"
import type { Action } from "../../domain/Action.js"
import type { Filter } from "../../domain/ListQuery.js"
import { phaseNumber, phases } from "../../domain/Phase.js"
import * as ConnectClient from "../connect/ConnectClient.js"
import { actionJson, askFlags, askOptions, durationOf, listAll, taskOf, withAdvice } from "./Asking.js"
import { Choice, Text, WholeNumber } from "./Flags.js"
import { elapsed, paint, paintPhase, print } from "./Output.js"
import { setting } from "./Setting.js"
import { printableJson, table } from "./Terminal.js"

const defaultLimit = 20

const Phases = Schema.Uppercase.pipe(
  Schema.compose(Schema.split(",")),
  Schema.compose(Schema.Array(Choice(phases.filter((phase) => phase !== "UNSPECIFIED"))))
)

const flags = {
  project: setting("project", Text, "Only runs of this project."),
  domain: setting("domain", Text, "Only runs of this domain."),
  phase: setting("phase", Phases, "Only runs in these phases, such as failed or running,queued."),
  task: setting("task", Text, "Only runs whose task has this text in its name."),
  limit: setting("limit", WholeNumber(1, 100_000), `The most runs to show. Default: ${defaultLimit}`).pipe(
    Options.map(Option.getOrElse(() => defaultLimit))
  ),
  ...askFlags
}

const filter = (field: string, test: Filter["function"], value: Option.Option<string | ReadonlyArray<string>>) =>
  Option.toArray(value).map((values): Filter => ({ field, function: test, values: [values].flat() }))

const linesOf = (runs: ReadonlyArray<Action>, now: number): Array<string> =>
  table([
    ["PHASE", "RUN", "TASK", "STARTED", "DURATION"],
    ...runs.map((run) => [
      run.phase,
      `${run.id.project}/${run.id.domain}/${run.id.run}`,
      taskOf(run),
      `${elapsed(now - run.startedAt)} ago`,
      durationOf(run, now)
    ])
  ])
    .split("\n")
    .map((line, index) => {
      const phase = runs[index - 1]?.phase
      return phase === undefined ? paint("dim", line) : paintPhase(phase) + line.slice(phase.length)
    })

/** The newest runs of a running service. */
export const runsCommand = Command.make("runs", flags, (flags) =>
  Effect.gen(function* () {
    const service = yield* ConnectClient.make(yield* askOptions(flags))
    const phaseNumbers = Option.map(flags.phase, (wanted) => wanted.map((phase) => `${phaseNumber(phase)}`))
    const filters = [
      ...filter("project", "EQUAL", flags.project),
      ...filter("domain", "EQUAL", flags.domain),
      ...filter("phase", "VALUE_IN", phaseNumbers),
      ...filter("task_name", "CONTAINS_CASE_INSENSITIVE", flags.task)
    ]
    const sort = [{ field: "created_at", descending: true }]
    const found = yield* Effect.mapError(
      listAll(service, { of: "runs", filters, sort, limit: flags.limit + 1 }),
      withAdvice
    )
    const runs = found.slice(0, flags.limit)
    if (flags.json) return yield* print([printableJson(runs.map(actionJson))])
    if (runs.length === 0) return yield* print([filters.length === 0 ? "No run is recorded yet." : "No run matches."])
    yield* print(linesOf(runs, yield* Clock.currentTimeMillis))
    if (found.length > runs.length) yield* Console.error("There are more: raise --limit to see them.")
  }).pipe(Effect.scoped)
).pipe(Command.withDescription("List the runs of a running service, newest first."))
