import { expect, layer } from "@effect/vitest"
import { Effect, FastCheck as fc, type Layer } from "effect"
import { actionKey } from "../../src/domain/ActionId.js"
import { recordChange, rowChange, rowDefinitions } from "../../src/domain/RowEncoding.js"
import { applyChange, initialStatus } from "../../src/domain/RowStatus.js"
import type { ActionReader } from "../../src/services/ActionReader.js"
import { ActionRepository } from "../../src/services/ActionRepository.js"
import * as RunQueries from "../../src/services/RunQueries.js"
import { epoch, freshRoot, taskRecord } from "../support/Records.js"
import { report } from "../support/Reports.js"

const insert = (repository, id, status?) => {
  const record = taskRecord(id, { status })
  return repository.insert(rowDefinitions([record])[0], recordChange(record, epoch))
}
const update = (repository, id, status) => repository.update(rowChange({ id, status }, epoch))

/** What every ActionRepository promises. */
export const repositoryContract = (name: string, repository: Layer.Layer<ActionRepository | ActionReader, unknown>) =>
  layer(repository, { excludeTestServices: true, timeout: 60_000 })(`ActionRepository contract: ${name}`, (it) => {
    it.effect("tells inserted, applied, stale and missing apart", () =>
      Effect.gen(function* () {
        const [repository, id] = [yield* ActionRepository, freshRoot()]
        expect((yield* Effect.flip(update(repository, id, { phase: "RUNNING" })))._tag).toBe("ActionNotFound")
        expect(yield* insert(repository, id)).toBe("inserted")
        expect(yield* insert(repository, id)).toBe("stale")
        expect(yield* insert(repository, id, { phase: "INITIALIZING" })).toBe("applied")
        expect(yield* update(repository, id, { phase: "RUNNING" })).toBe("applied")
        expect(yield* update(repository, id, { phase: "RUNNING" })).toBe("stale")
        expect(yield* update(repository, id, { phase: "QUEUED" })).toBe("stale")
      })
    )

    it.effect("applies concurrent writes to one action in the order made", () =>
      Effect.gen(function* () {
        const [repository, id] = [yield* ActionRepository, freshRoot()]
        const updates = ["INITIALIZING", "RUNNING", "QUEUED", "SUCCEEDED"].map((phase) =>
          update(repository, id, { phase })
        )
        const outcomes = yield* Effect.all([insert(repository, id), ...updates], { concurrency: "unbounded" })
        expect(outcomes).toEqual(["inserted", "applied", "applied", "stale", "applied"])
      })
    )

    it.effect("announces a commit that changed something, and no other", () =>
      Effect.gen(function* () {
        const [repository, id] = [yield* ActionRepository, freshRoot()]
        const repeated = { ...id, name: "repeated" }
        yield* insert(repository, repeated, { phase: "RUNNING" })
        const hinted = new Set()
        yield* repository.listen((id) => id && hinted.add(actionKey(id)))
        yield* update(repository, repeated, { phase: "RUNNING" })
        yield* insert(repository, id)
        expect([hinted.has(actionKey(id)), hinted.has(actionKey(repeated))]).toEqual([true, false])
      }).pipe(Effect.scoped)
    )

    it.effect("adds the error to a failed row that has none", () =>
      Effect.gen(function* () {
        const [repository, id] = [yield* ActionRepository, freshRoot()]
        yield* insert(repository, id, { phase: "FAILED", attempts: 2 })
        expect((yield* repository.states([id]))[0]).toMatchObject({ explained: false })
        const status = { phase: "FAILED", attempts: 2, error: { message: "boom", kind: "USER" } }
        expect([yield* update(repository, id, status), yield* update(repository, id, status)]).toEqual([
          "applied",
          "stale"
        ])
        expect((yield* repository.states([id]))[0]).toMatchObject({ explained: true })
      })
    )

    // A write that is alone in its batch takes another statement.
    it.effect.each([100, 1])("ends any sequence of reports where the domain's rule does, %i at a time", (concurrency) =>
      Effect.gen(function* () {
        const [repository, queries, root] = [yield* ActionRepository, yield* RunQueries.RunQueries, freshRoot()]
        const sequences = fc.sample(fc.array(report, { minLength: 2, maxLength: 5, size: "max" }), {
          seed: 7257,
          numRuns: 600
        })
        const play = ([first, ...rest], index) =>
          Effect.gen(function* () {
            const id = { ...root, name: `n${index}` }
            let expected = initialStatus(rowChange({ id, status: first }, epoch), epoch)
            yield* insert(repository, id, first)
            for (const status of rest) {
              const next = applyChange(expected, rowChange({ id, status }, epoch), false)
              expect(yield* update(repository, id, status), JSON.stringify({ expected, status })).toBe(
                next ? "applied" : "stale"
              )
              expected = next ?? expected
            }
            const { abortReason, attempts, cacheStatus, durationMs, endedAt, phase, startedAt } = yield* queries.get(id)
            expect({ abortReason, attempts, cacheStatus, endedAt, phase, startedAt }).toEqual(expected)
            expect(durationMs).toBe(endedAt && endedAt - startedAt)
          })
        yield* Effect.forEach(sequences, play, { concurrency })
      }).pipe(Effect.provide(RunQueries.layer))
    )
  })
