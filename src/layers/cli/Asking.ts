/** What the commands that ask a running service share. */
import { Code } from "@connectrpc/connect"
import { Effect, Option, Stream } from "effect"
import type { Action } from "../../domain/Action.js"
import { type ActionError, type QueryError, StatusCode } from "../../domain/Errors.js"
import { ListLimits } from "../../domain/ListPlan.js"
import type { ListQuery } from "../../domain/ListQuery.js"
import { isTerminal } from "../../domain/Phase.js"
import type { RunService } from "../../services/RunService.js"
import { UsageError } from "./Exit.js"
import * as Flags from "./Flags.js"
import { elapsed } from "./Output.js"
import { clientOptions, remoteFlags } from "./Remote.js"
import { type FlagValues, setting } from "./Setting.js"

const defaultUrl = "http://127.0.0.1:8090"

/** Which service to ask, and how to print its answer. */
export const askFlags = {
  ...remoteFlags,
  runService: setting("run-service", Flags.HttpUrl, `The URL of the running service. Default: ${defaultUrl}`),
  json: Flags.json
}

/** The client's options for `askFlags`. */
export const askOptions = (flags: FlagValues<typeof askFlags>) =>
  clientOptions(
    Option.getOrElse(flags.runService, () => defaultUrl),
    flags
  )

/** The error with what to do about it. */
export const withAdvice = (error: ActionError): UsageError => {
  const code = error._tag === "RequestRefused" ? error.code : undefined
  const advice =
    code === StatusCode.Unauthenticated || code === StatusCode.PermissionDenied
      ? ". Give a token that may read with --run-service-token-file."
      : error.message.startsWith("no answer")
        ? ". Is the service running? Give its URL with --run-service."
        : code === Code.Unimplemented
          ? ". That address does not serve runs: check --run-service."
          : ""
  return new UsageError({ message: error.message + advice })
}

/** Every action that a query finds, up to its `limit`, which may be more than a page. */
export const listAll = (
  runs: Pick<RunService["Type"], "list">,
  { limit = Infinity, ...query }: ListQuery
): Effect.Effect<Array<Action>, QueryError> =>
  Stream.paginateEffect(undefined, (token: string | undefined) =>
    Effect.map(
      runs.list({ ...query, token, limit: Math.min(limit, ListLimits.page) }),
      (page) => [page.actions, Option.fromNullable(page.token)] as const
    )
  ).pipe(
    Stream.flattenIterables,
    Stream.take(Math.min(limit, Number.MAX_SAFE_INTEGER)),
    Stream.runCollect,
    Effect.map((actions) => [...actions])
  )

/** The name of what an action runs. */
export const taskOf = (action: Action): string => action.task?.name || action.functionName

/** How long an action took, or has taken so far. */
export const durationOf = ({ endedAt, phase, startedAt }: Action, now: number): string =>
  isTerminal(phase) && endedAt === undefined ? "" : elapsed((endedAt ?? now) - startedAt)

const isoTime = (millis: number | undefined) => (millis === undefined ? undefined : new Date(millis).toISOString())

/** An action as `--json` prints it. */
export const actionJson = (action: Action) => ({
  ...action.id,
  parent: action.parent,
  group: action.group,
  kind: action.kind,
  task: taskOf(action),
  phase: action.phase,
  attempts: action.attempts,
  startedAt: isoTime(action.startedAt),
  endedAt: isoTime(action.endedAt),
  durationMs: action.durationMs
})
