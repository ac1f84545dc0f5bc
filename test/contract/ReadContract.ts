import { expect, layer as withLayer } from "@effect/vitest"
import { Array, Effect, FastCheck as fc, Layer, Stream } from "effect"
import { FilterFunction } from "../../src/domain/ListQuery.js"
import { meets } from "../../src/domain/ListFilter.js"
import { planOf } from "../../src/domain/ListPlan.js"
import { ActionReader } from "../../src/services/ActionReader.js"
import { ActionRepository } from "../../src/services/ActionRepository.js"
import * as LocalRunService from "../../src/services/LocalRunService.js"
import * as Queries from "../../src/services/RunQueries.js"
import { RunService } from "../../src/services/RunService.js"
import { actionEvent, epoch, freshRoot, taskRecord } from "../support/Records.js"

const record = (id, rest = {}, task?) => Effect.flatMap(RunService, (runs) => runs.record(taskRecord(id, rest, task)))
const update = (id, status) => Effect.flatMap(RunService, (runs) => runs.update({ id, status }))
const filter = (field, fn, ...values) => ({ field, function: fn, values })

const allPages = (query) =>
  Effect.gen(function* () {
    const { actions, token } = yield* (yield* RunService).list(query)
    return [...actions.map(({ id }) => id.name), ...(token ? yield* allPages({ ...query, token }) : [])]
  })

/** Opens a stream, and gives an effect for its next element. */
const open = (stream) =>
  Effect.map(
    Stream.toPull(Stream.rechunk(stream, 1)),
    Effect.map(([element]) => element)
  )

/** A run whose times are tied or a microsecond apart, and whose names hold LIKE's wildcards. */
const mixedRun = Effect.gen(function* () {
  const root = freshRoot()
  for (const n of Array.range(0, 13)) {
    const status = {
      phase: ["RUNNING", "FAILED", "SUCCEEDED"][n % 3],
      startedAt: epoch + (n % 4) / 1000,
      endedAt: epoch + 5 + (n % 2)
    }
    yield* record({ ...root, name: `a${n}` }, { status, group: [undefined, "a%", "A_", "ab", "a\\"][n % 5] })
  }
  return root
})

/** What every storage must answer to reads. */
export const readContract = (name, storage) =>
  withLayer(Layer.provideMerge(LocalRunService.layer, storage), { excludeTestServices: true })(
    `reads on ${name}`,
    (it) => {
      it.effect("pages through any order with each action once, as one page has them", () =>
        Effect.gen(function* () {
          const of = yield* mixedRun
          const key = fc.record({
            field: fc.constantFrom("created_at", "ended_at", "phase", "action_group", "name"),
            descending: fc.boolean()
          })
          for (const sort of fc.sample(fc.array(key, { maxLength: 3 }), { seed: 1, numRuns: 25 })) {
            const whole = yield* allPages({ of, sort })
            expect(new Set(whole).size).toBe(14)
            expect(yield* allPages({ of, sort, limit: 3 }), JSON.stringify(sort)).toEqual(whole)
          }
        })
      )

      it.effect("gives each filter function the meaning that the domain gives it", () =>
        Effect.gen(function* () {
          const of = yield* mixedRun
          const rows = yield* (yield* ActionReader).list(yield* planOf({ of }))
          for (const fn of FilterFunction.literals) {
            const cases = /THAN/.test(fn)
              ? [
                  ["created_at", "2026-01-01T00:00:00.000002+00:00"],
                  ["phase", "5"]
                ]
              : ["%", "a_", "\\", "ab"].map((value) => ["action_group", value])
            for (const [field, value] of cases) {
              const query = { of, filters: [fn.includes("EXISTS") ? filter(field, fn) : filter(field, fn, value)] }
              const { conditions } = yield* planOf(query)
              const expected = rows.filter((row) => conditions.every((condition) => meets(row, condition)))
              expect(yield* allPages(query), `${fn} ${value}`).toEqual(expected.map((row) => row.name))
            }
          }
        })
      )

      it.effect("matches a label by its whole key and value", () =>
        Effect.gen(function* () {
          const root = freshRoot()
          yield* record(root, { labels: { long: "x".repeat(200), team: "red", other: "blue tea" } })
          const count = (...f) =>
            Effect.map(
              allPages({ of: "runs", filters: [filter("run_name", "EQUAL", root.run), filter(...f)] }),
              Array.length
            )
          expect(yield* count("labels.team", "EQUAL", "red")).toBe(1)
          expect(yield* count("labels.team", "EQUAL", "blue tea")).toBe(0)
          expect(yield* count("labels.tea", "EXISTS")).toBe(0)
          expect(yield* count("labels.tea", "NOT_EXISTS")).toBe(1)
        })
      )

      it.effect("refuses a bad field, value or token by name", () =>
        Effect.gen(function* () {
          const of = yield* mixedRun
          const runs = yield* RunService
          const { token } = yield* runs.list({ of, limit: 1 })
          for (const [query, named] of [
            [{ filters: [filter("colour", "EQUAL", "x")] }, "colour"],
            [{ filters: [filter("created_at", "LESS_THAN", "2026-02-30")] }, "2026-02-30"],
            [{ token: `x${token}` }, "token"],
            [{ token, filters: [filter("ended_at", "EXISTS")] }, "token"]
          ]) {
            expect(yield* Effect.flip(runs.list({ of, ...query }))).toMatchObject({
              code: 3,
              message: expect.stringContaining(named)
            })
          }
        })
      )

      it.effect("shows the attempts and error of an action without events, until the executor's event comes", () =>
        Effect.gen(function* () {
          const id = { ...freshRoot(), name: "top" }
          const runs = yield* RunService
          yield* record(id, {
            parent: undefined,
            status: { phase: "FAILED", attempts: 2, error: { message: "told", kind: "USER" } }
          })
          expect(yield* runs.getRun(id)).toMatchObject({
            id,
            error: { message: "told" },
            spec: { case: "task" },
            history: [{ phase: 6 }, { phase: 6 }]
          })
          yield* runs.recordEvents([
            actionEvent(id, "FAILED", { attempt: 2, errorInfo: { message: "real" } }),
            actionEvent(id, "ABORTED", { attempt: 2 })
          ])
          expect(yield* runs.get(id)).toMatchObject({
            error: { message: "real" },
            history: [{ phase: 6 }, { phase: 6 }]
          })
          expect((yield* Effect.flip(Stream.runDrain(runs.watch(freshRoot()))))._tag).toBe("ActionNotFound")
        })
      )

      it.scoped("counts a tree whose children come before their parents", () =>
        Effect.gen(function* () {
          const root = freshRoot()
          yield* record({ ...root, name: "leaf" }, { parent: "middle" })
          const next = yield* open((yield* Queries.RunQueries).watchActions(root))
          const counts = Effect.map(next, (entries) =>
            entries.map(({ action, descendants }) => [action.id.name, descendants])
          )
          expect(yield* counts).toEqual([["leaf", {}]])
          yield* record({ ...root, name: "middle" })
          expect(yield* counts).toEqual([["middle", { QUEUED: 1 }]])
          yield* record(root)
          expect(yield* counts).toEqual([["a0", { QUEUED: 2 }]])
        })
      )

      it.scoped.each(["arrive", "are lost"])("brings every stream to the final state when hints %s", (hints) =>
        Effect.gen(function* () {
          const root = freshRoot()
          const repository = yield* ActionRepository
          const queries = yield* Effect.provideService(
            Queries.make,
            ActionRepository,
            hints === "arrive" ? repository : { ...repository, listen: () => Effect.void }
          )
          yield* record(root)
          const streams = yield* Effect.forEach(
            [
              queries.watch(root),
              queries.watchRun(root),
              Stream.flattenIterables(queries.watchRuns([filter("run_name", "EQUAL", root.run)])),
              Stream.mapConcat(queries.watchActions(root), (entries) => entries.map(({ action }) => action))
            ],
            open
          )
          const phases = Effect.forEach(streams, (next) => Effect.map(next, ({ phase }) => phase))
          expect(yield* phases).toEqual(Array.replicate("QUEUED", 4))
          yield* update(root, { phase: "SUCCEEDED" })
          expect(yield* phases).toEqual(Array.replicate("SUCCEEDED", 4))
        }).pipe(Effect.timeout("20 seconds"))
      )
    }
  )
