import { Array as Arr, Clock, Effect, Either, Exit, identity, Layer } from "effect"
import type { ActionId } from "../domain/ActionId.js"
import type { EncodedEvent, EventHead } from "../domain/EncodedEvents.js"
import { invalidArgument, limitExceeded, RecordRejected, StatusCode } from "../domain/Errors.js"
import type { ActionEvent } from "../domain/idl/flyteidl2/workflow/run_definition_pb.js"
import { Limits } from "../domain/Limits.js"
import { encodeEvents, eventRow, recordChange, rowChange, rowDefinitions } from "../domain/RowEncoding.js"
import {
  actionIdProblem,
  eventProblem,
  type Problem,
  recordProblem,
  sourceProblem,
  updateProblem
} from "../domain/Validation.js"
import type { ActionReader } from "./ActionReader.js"
import { ActionRepository } from "./ActionRepository.js"
import { batchable, type ForMany, forValid, oneByOne } from "./Batching.js"
import { coalescing } from "./Coalescing.js"
import * as Queries from "./RunQueries.js"
import { RunService } from "./RunService.js"

/** The invalid events that one rejection names. */
const namedProblems = 5

const invalidRecord = (message: string) => new RecordRejected({ code: StatusCode.InvalidArgument, message })

/** A write, which stores the requests that are valid. */
const write = <Request, E, Invalid>(
  problemOf: (request: Request) => Problem,
  refuse: (problem: string) => Invalid,
  store: (now: number) => ForMany<Request, unknown, E>
) => {
  const check = (request: Request): Either.Either<Request, Invalid> => {
    const problem = problemOf(request)
    return problem === undefined ? Either.right(request) : Either.left(refuse(problem))
  }
  const withoutValue = (outcome: Exit.Exit<unknown, E | Invalid>): Exit.Exit<void, E | Invalid> =>
    Exit.isSuccess(outcome) ? Exit.void : outcome
  return batchable((requests: ReadonlyArray<Request>) =>
    Clock.currentTimeMillis.pipe(
      Effect.flatMap((now) => forValid(store(now), requests.map(check))),
      Effect.map((outcomes) => outcomes.map(withoutValue))
    )
  )
}

const make = Effect.gen(function* () {
  const repository = yield* ActionRepository
  const { get, getRun, list, watch } = yield* Queries.RunQueries

  const insertMany =
    repository.insert.forMany ?? oneByOne(({ change, definition }) => repository.insert(definition, change))
  const updateMany = coalescing(repository.update.forMany ?? oneByOne((change) => repository.update(change)))

  const record = write(
    recordProblem,
    invalidRecord,
    (now) => (records) =>
      insertMany(
        Arr.zipWith(records, rowDefinitions(records), (record, definition) => ({
          definition,
          change: recordChange(record, now)
        }))
      )
  )
  const update = write(
    updateProblem,
    invalidArgument,
    (now) => (updates) => updateMany(updates.map((update) => rowChange(update, now)))
  )

  const storeEvents = <Event>(
    events: ReadonlyArray<Event>,
    headOf: (event: Event) => EventHead,
    encode: (valid: ReadonlyArray<Event>) => ReadonlyArray<EncodedEvent>
  ) =>
    Effect.suspend(() => {
      if (events.length > Limits.eventsPerCall) {
        const message = `${events.length} events in one call are more than the limit of ${Limits.eventsPerCall}`
        return new RecordRejected({ code: StatusCode.ResourceExhausted, message })
      }
      const problems: Array<string> = []
      const valid = events.filter((event, index) => {
        const problem = eventProblem(headOf(event))
        if (problem !== undefined) problems.push(`events[${index}]: ${problem}`)
        return problem === undefined
      })
      const store = valid.length > 0 ? repository.insertEvents(encode(valid).map(eventRow)) : Effect.void
      if (problems.length === 0) return store
      const summary = `${problems.length} of ${events.length} events are invalid, and the others were stored`
      return Effect.zipRight(store, invalidRecord(`${summary}: ${problems.slice(0, namedProblems).join("; ")}`))
    })

  /** Events are views of their request. Copies let go of the invalid ones among them. */
  const forEncoded = (events: ReadonlyArray<EncodedEvent>) =>
    storeEvents(
      events,
      ({ head }) => head,
      (valid) =>
        valid.length === events.length
          ? valid
          : valid.map(({ bytes, head }) => ({ head, bytes: Uint8Array.from(bytes) }))
    )
  const recordEvents = Object.assign(
    (events: ReadonlyArray<ActionEvent>) => storeEvents(events, identity, encodeEvents),
    { forEncoded }
  )

  const check = (ids: ReadonlyArray<ActionId>) =>
    Effect.suspend(() => {
      if (ids.length > Limits.actionsPerCheck) {
        return limitExceeded(`${ids.length} actions in one check are more than the limit of ${Limits.actionsPerCheck}`)
      }
      const problem = ids.map(actionIdProblem).find((problem) => problem !== undefined)
      return problem === undefined ? repository.states(ids) : invalidArgument(problem)
    })

  const listOpen = (source: string, after?: ActionId) => {
    const problem = sourceProblem(source) ?? (after && actionIdProblem(after))
    return problem === undefined ? repository.listOpen(source, after) : invalidArgument(problem)
  }

  return RunService.of({ record, update, recordEvents, check, listOpen, get, getRun, list, watch })
})

/** The run service in this process, on whichever repository is provided. */
export const layer: Layer.Layer<RunService | Queries.RunQueries, never, ActionRepository | ActionReader> =
  Layer.provideMerge(Layer.effect(RunService, make), Queries.layer)
