import { expect, it } from "@effect/vitest"
import { Either, FastCheck as fc } from "effect"
import { columnTypes } from "../../src/domain/ListFilter.js"
import { planOf } from "../../src/domain/ListPlan.js"
import { FilterFunction } from "../../src/domain/ListQuery.js"
import { pageToken, positionOf } from "../../src/domain/PageToken.js"
import { listSql } from "../../src/layers/postgres/ListSql.js"

const seeded = { seed: 7257, numRuns: 1_000 }
const marked = fc.string({ unit: "binary" }).map((text) => `marker${text}`)
const field = fc.oneof(
  fc.constantFrom(...Object.keys(columnTypes)),
  marked.map((key) => `labels.${key}`),
  marked
)
const value = fc.oneof(
  marked,
  fc.integer().map(String),
  fc.date({ noInvalidDate: true }).map((date) => date.toISOString())
)
const filter = fc.record({
  field,
  function: fc.constantFrom(...FilterFunction.literals),
  values: fc.array(value, { maxLength: 2 })
})

it("any filter is refused as invalid, or reaches SQL only as parameters", () => {
  const outcomes = fc.sample(filter, seeded).map((filter) =>
    Either.match(planOf({ of: "runs", filters: [filter] }), {
      onLeft: ({ code }) => `code ${code}`,
      onRight: (plan) =>
        listSql(plan, { hasPhaseIndex: true }).text.includes("marker") ? "in the text" : "in parameters"
    })
  )
  expect(new Set(outcomes)).toEqual(new Set(["code 3", "in parameters"]))
})

const position = fc.array(fc.oneof(fc.string({ unit: "grapheme" }), fc.maxSafeNat(), fc.constant(undefined)), {
  minLength: 1
})

it("a page token gives its position back, and only for its own query", () =>
  fc.assert(
    fc.property(position, fc.string(), (position, query) => {
      const token = pageToken(query, position)
      expect([positionOf(query, token), positionOf(`${query}x`, token)]).toEqual([position, undefined])
    }),
    seeded
  ))

it("a token that is cut, or made up, gives no position", () =>
  fc.assert(
    fc.property(position, fc.nat(), fc.string(), (position, cut, invented) => {
      const token = pageToken("query", position)
      expect(positionOf("query", token.slice(0, cut % (token.length - 1)))).toBeUndefined()
      expect(positionOf("query", invented)).toBeUndefined()
    }),
    seeded
  ))
