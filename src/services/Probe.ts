import { Effect } from "effect"
import type { QueryError } from "../domain/Errors.js"
import { probing } from "./Backoff.js"
import { RunService } from "./RunService.js"

/** Asks the run service, and through it the database, the cheapest question there is. No such row needs to exist. */
export const probe: Effect.Effect<void, QueryError, RunService> = Effect.flatMap(RunService, (runs) =>
  Effect.asVoid(runs.check([{ project: "flyte-recorder", domain: "probe", run: "probe", name: "a0" }]))
)

/** Waits until the run service answers. */
export const awaitAnswer: Effect.Effect<void, never, RunService> = Effect.ignore(Effect.retry(probe, probing))
