import { Clock, Effect, Either, Exit, identity, Layer } from "effect"
import type { ActionId } from "../domain/ActionId.js"
import type { EncodedEvent, EventHead } from "../domain/EncodedEvents.js"
import {
  type ActionError,
  invalidArgument,
  limitExceeded,
  type RecordError,
  RecordRejected,
  StatusCode
} from "../domain/Errors.js"
import type { ActionEvent } from "../domain/idl/flyteidl2/workflow/run_definition_pb.js"
import { Limits } from "../domain/Limits.js"
import type { ActionRecord, ActionUpdate } from "../domain/Report.js"
import { encodeEvents, eventRow, recordChange, rowChange, rowDefinition } from "../domain/RowEncoding.js"
import { actionIdProblem, eventProblem, recordProblem, sourceProblem, updateProblem } from "../domain/Validation.js"
import type { ActionReader } from "./ActionReader.js"
import { ActionRepository } from "./ActionRepository.js"
import { batchable, type ForMany, forValid, oneByOne } from "./Batching.js"
import { coalescing } from "./Coalescing.js"
import * as Queries from "./RunQueries.js"
import { RunService } from "./RunService.js"

/** The invalid events that one rejection names. */
const namedProblems = 5

const invalidRecord = (message: string) => new RecordRejected({ code: StatusCode.InvalidArgument, message })

/** A write: each request is checked and encoded, and the valid ones are stored. */
const write = <Request, Row, E>(
  encode: (request: Request, now: number) => Either.Either<Row, E>,
  store: ForMany<Row, unknown, E>
) =>
  batchable((requests: ReadonlyArray<Request>) =>
    Clock.currentTimeMillis.pipe(
      Effect.flatMap((now) =>
        forValid(
          store,
          requests.map((request) => encode(request, now))
        )
      ),
      Effect.map(withoutValues)
    )
  )

const withoutValues = <E>(outcomes: ReadonlyArray<Exit.Exit<unknown, E>>) =>
  outcomes.map((outcome): Exit.Exit<void, E> => (Exit.isSuccess(outcome) ? Exit.void : outcome))

const encodeRecord = (request: ActionRecord, now: number) => {
  const problem = recordProblem(request)
  return problem === undefined
    ? Either.right({ definition: rowDefinition(request), change: recordChange(request, now) })
    : Either.left<RecordError>(invalidRecord(problem))
}

const encodeUpdate = (request: ActionUpdate, now: number) => {
  const problem = updateProblem(request)
  return problem === undefined
    ? Either.right(rowChange(request, now))
    : Either.left<ActionError>(invalidArgument(problem))
}

const make = Effect.gen(function* () {
  const repository = yield* ActionRepository
  const { get, getRun, list, watch } = yield* Queries.RunQueries

  const record = write(
    encodeRecord,
    repository.insert.forMany ?? oneByOne(({ change, definition }) => repository.insert(definition, change))
  )
  const update = write(
    encodeUpdate,
    coalescing(repository.update.forMany ?? oneByOne((change) => repository.update(change)))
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

  const recordEvents = Object.assign(
    (events: ReadonlyArray<ActionEvent>) => storeEvents(events, identity, encodeEvents),
    { forEncoded: (events: ReadonlyArray<EncodedEvent>) => storeEvents(events, ({ head }) => head, identity) }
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
