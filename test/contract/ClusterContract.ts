import { describe, expect, it } from "@effect/vitest"
import { Effect, Fiber, type Scope, Stream } from "effect"
import { taskAction, type TaskActionObject } from "../../src/layers/memory/TaskActionBuilder.js"
import type { Cluster } from "../../src/services/Cluster.js"

/** An empty cluster that lists in pages of two, and the means to change it. */
export interface Subject {
  readonly cluster: Cluster["Type"]
  readonly create: (object: TaskActionObject) => Effect.Effect<{ metadata: { name: string; uid: string } }, unknown>
  readonly remove: (name: string) => Effect.Effect<void, unknown>
}

/** Every element of a stream. */
export const collect = <A, E>(stream: Stream.Stream<A, E>) => Effect.map(Stream.runCollect(stream), (all) => [...all])

const named = (name: string) => ({ metadata: { name: `run1-${name}` } })
const latestVersion = (cluster: Cluster["Type"]) => Effect.map(collect(cluster.list), ([page]) => page.resourceVersion)

/** What every `Cluster` must do. */
export const clusterContract = (name: string, subject: Effect.Effect<Subject, unknown, Scope.Scope>) =>
  describe(name, () => {
    const test = (sentence: string, body: (subject: Subject) => Effect.Effect<void, unknown>) =>
      it.scopedLive(sentence, () => Effect.flatMap(subject, body))

    test("lists an empty namespace as one empty page", ({ cluster }) =>
      Effect.gen(function* () {
        expect(yield* collect(cluster.list)).toEqual([{ objects: [], resourceVersion: expect.stringMatching(/./) }])
      }))

    test("lists one version in pages, whatever changes meanwhile", ({ cluster, create, remove }) =>
      Effect.gen(function* () {
        const names = ["a", "b", "c", "d", "e", "f", "g", "h", "i"]
        yield* Effect.forEach(names, (name) => create(taskAction({ name })))
        const meddle = yield* Effect.once(Effect.zip(remove("run1-i"), create(taskAction({ name: "z" }))))
        const pages = yield* collect(Stream.tap(cluster.list, () => meddle))
        expect(pages.map((page) => page.objects.length)).toEqual([2, 2, 2, 2, 1])
        expect(pages.flatMap((page) => page.objects)).toMatchObject(names.map(named))
        expect(new Set(pages.map((page) => page.resourceVersion)).size).toBe(1)
      }))

    test("watches the changes after a list, and resumes after any event", ({ cluster, create, remove }) =>
      Effect.gen(function* () {
        yield* create(taskAction({ name: "before" }))
        const changes = (version: string, count: number) =>
          collect(
            Stream.take(
              Stream.filter(cluster.watch(version), ({ type }) => type !== "bookmark"),
              count
            )
          )
        const version = yield* latestVersion(cluster)
        yield* create(taskAction({ name: "a" }))
        const watching = yield* Effect.fork(changes(version, 3))
        yield* create(taskAction({ name: "b", group: "größe 😀" }))
        yield* remove("run1-a")
        const events = yield* Fiber.join(watching)
        expect(events).toMatchObject([
          { type: "changed", object: named("a") },
          { type: "changed", object: { spec: { group: "größe 😀" } } },
          { type: "deleted", object: { spec: { actionName: "a" } } }
        ])
        expect(yield* changes(events[0].resourceVersion, 2)).toEqual(events.slice(1))
      }))

    test("takes a version from the future, as after a restore, for an expired one", ({ cluster }) =>
      Effect.gen(function* () {
        const future = String(Number(yield* latestVersion(cluster)) + 1e9)
        expect((yield* Effect.flip(collect(cluster.watch(future))))._tag).toBe("VersionExpired")
      }))

    test("reads an object, and nothing once it is deleted", ({ cluster, create, remove }) =>
      Effect.gen(function* () {
        const { spec, status } = taskAction({ phase: "FAILED" })
        yield* create(taskAction({ phase: "FAILED" }))
        expect(yield* cluster.get("run1-a0")).toMatchObject({ spec, status })
        yield* remove("run1-a0")
        expect(yield* cluster.get("run1-a0")).toBeUndefined()
      }))

    test("adds a label and keeps the others", ({ cluster, create }) =>
      Effect.gen(function* () {
        yield* cluster.label((yield* create(taskAction())).metadata, { seen: "true" })
        expect(yield* cluster.get("run1-a0")).toMatchObject({
          metadata: { labels: { seen: "true", "flyte.org/run": "run1" } }
        })
      }))

    test("labels neither a deleted object nor a new one of its name", ({ cluster, create, remove }) =>
      Effect.gen(function* () {
        const { metadata } = yield* create(taskAction())
        yield* remove(metadata.name)
        yield* cluster.label(metadata, { seen: "true" })
        const successor = yield* create(taskAction())
        yield* cluster.label(metadata, { seen: "true" })
        expect(yield* cluster.get(metadata.name)).toEqual(successor)
      }))

    test("keeps one identity", ({ cluster, create }) =>
      Effect.gen(function* () {
        const identity = yield* cluster.identity
        yield* create(taskAction())
        expect(identity).toMatch(/./)
        expect(yield* cluster.identity).toBe(identity)
      }))
  })
