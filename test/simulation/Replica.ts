import { Cause, Context, Effect, Exit, Layer, Scope, Stream } from "effect"
import { Unavailable } from "../../src/domain/Errors.js"
import type { ActionUpdate } from "../../src/domain/Report.js"
import type { StoredObject } from "../../src/layers/memory/MemoryCluster.js"
import { Cluster, ClusterUnavailable } from "../../src/services/Cluster.js"
import { RunService } from "../../src/services/RunService.js"
import * as Watcher from "../../src/services/Watcher.js"
import { type History, show } from "./History.js"
import type { Mutant } from "./Mutants.js"
import { Witness } from "./Witness.js"
import { injectedDefect, longestDelay, type World } from "./World.js"

/** What all replicas share. */
export interface Surroundings {
  readonly world: World
  readonly history: History
  readonly runs: RunService["Type"]
  readonly cluster: Cluster["Type"]
  readonly options: Watcher.WatcherOptions
  readonly mutant: Mutant
}

const unavailable = Effect.fail(new Unavailable({ message: "injected" }))
const clusterUnavailable = Effect.fail(new ClusterUnavailable({ message: "injected" }))
const answerOf = (exit: Exit.Exit<unknown, unknown>): string =>
  Exit.isSuccess(exit) ? "ok" : ((Cause.squash(exit.cause) as { _tag?: string })._tag ?? "defect")

/** One process with the real watcher, and the unreliable networks between it and the rest. */
export class Replica {
  readonly witness: Witness
  readonly status: Effect.Effect<Watcher.WatcherStatus>
  serviceDownUntil = 0
  clusterDownUntil = 0
  private hasCrashed = false
  private readonly name: string
  private readonly around: Surroundings
  private readonly scope: Scope.CloseableScope

  constructor(name: string, around: Surroundings) {
    const { history, mutant, options, world } = around
    this.name = name
    this.around = around
    this.witness = new Witness(world, history)
    this.scope = world.time.run(Scope.make())
    world.log(() => `${name} starts`)
    const [runs, cluster] = [this.runService(), this.cluster()]
    const watcher = Layer.buildWithScope(Watcher.layer(options), this.scope).pipe(
      Effect.provideService(RunService, mutant.client?.(runs, cluster) ?? runs),
      Effect.provideService(Cluster, mutant.cluster?.(cluster) ?? cluster)
    )
    this.status = Context.get(world.time.run(watcher), Watcher.Watcher).status
  }

  /** After a crash nothing more leaves the process, so there is no drain. What is under way still arrives. */
  stop(how: "crash" | "drain"): void {
    this.around.world.log(() => `${this.name} stops: ${how}`)
    this.hasCrashed = how === "crash"
    this.around.world.time.fork(Scope.close(this.scope, Exit.void))
  }

  private delay() {
    const { world } = this.around
    return world.strikes("reordering", 0.15) ? world.pause(longestDelay) : world.between(0, 10)
  }

  private call<A, E>(
    describe: () => string,
    real: Effect.Effect<A, E>,
    onDecided?: (answer: string) => void,
    onHeard?: (answer: string) => void
  ) {
    const { history, world } = this.around
    const { time } = world
    const arrive = () => {
      const exit = time.exit(real)
      world.log(() => `${this.name} ${describe()}: ${answerOf(exit)}`)
      history.observe("recorder")
      onDecided?.(answerOf(exit))
      return exit
    }
    return Effect.async<A, E | Unavailable>((resume) => {
      if (this.hasCrashed) return resume(unavailable)
      const giveUp = () => void time.after(this.delay(), () => resume(unavailable))
      if (time.now < this.serviceDownUntil || world.strikes("lost request", 0.08)) return giveUp()
      if (world.strikes("defect", 0.02)) return resume(Effect.die(injectedDefect))
      if (world.strikes("duplicate", 0.1)) time.after(world.pause(longestDelay), arrive)
      if (world.strikes("late write", 0.08)) return (time.after(world.between(20, longestDelay), arrive), giveUp())
      time.after(this.delay(), () => {
        const exit = arrive()
        if (world.strikes("lost reply", 0.1)) return giveUp()
        time.after(this.delay(), () => (onHeard?.(answerOf(exit)), resume(exit)))
      })
    })
  }

  private runService(): RunService["Type"] {
    const { runs } = this.around
    const { witness } = this
    const write = <E>(method: string, request: ActionUpdate, real: Effect.Effect<void, E>) =>
      this.call(
        () => `${method} ${request.id.name} ${show(request.status)}`,
        real,
        (answer) => witness.decided(request, answer),
        (answer) => witness.heard(request, answer)
      )
    return {
      ...runs,
      record: (record) =>
        Effect.suspend(() => {
          const request = { ...record, status: record.status }
          if (!this.hasCrashed) witness.records(request)
          return write("record", request, runs.record(record))
        }),
      update: (update) => write("update", update, runs.update(update)),
      check: (ids) =>
        this.call(
          () => `check ${ids.map(({ name }) => name)}`,
          Effect.tap(runs.check(ids), () => witness.read(ids))
        ),
      listOpen: (source, after) => this.call(() => "listOpen", runs.listOpen(source, after))
    }
  }

  private cluster(): Cluster["Type"] {
    const { cluster, history, world } = this.around
    const { witness } = this
    const reachable = Effect.suspend(() =>
      this.hasCrashed || world.time.now < this.clusterDownUntil || world.strikes("cluster error", 0.05)
        ? clusterUnavailable
        : world.strikes("defect", 0.02)
          ? Effect.die(injectedDefect)
          : Effect.void
    )
    const travel = Effect.suspend(() => Effect.zipRight(Effect.sleep(this.delay()), reachable))
    const call = <A, E>(real: Effect.Effect<A, E>) => Effect.zipLeft(Effect.zipRight(travel, real), travel)
    const tell = (object: unknown, how: "listed" | "changed" | "deleted") => {
      const { metadata } = object as StoredObject
      world.log(() => `${this.name} sees ${metadata.name} ${how} at version ${metadata.resourceVersion}`)
      witness.saw(object as StoredObject, how)
    }
    const lag = Effect.suspend(() =>
      world.strikes("watch lag", 0.3) ? Effect.zipRight(Effect.sleep(world.pause(longestDelay)), reachable) : reachable
    )
    return {
      identity: call(cluster.identity),
      get: (name) => call(Effect.tap(cluster.get(name), () => void (witness.lookedAt = history.step()))),
      list: Stream.unwrap(
        Effect.map(reachable, () => {
          const startedAt = history.step()
          return Stream.tap(cluster.list, ({ objects }) =>
            Effect.map(travel, () => {
              witness.lookedAt = Math.max(witness.lookedAt, startedAt)
              for (const object of objects) tell(object, "listed")
            })
          )
        })
      ),
      watch: (version) =>
        Stream.unwrap(
          Effect.map(reachable, () =>
            world.chance(0.3) ? Stream.rechunk(cluster.watch(version), 1) : cluster.watch(version)
          )
        ).pipe(
          Stream.mapChunksEffect((events) =>
            Effect.map(lag, () => {
              for (const { object, type } of events) if (type !== "bookmark") tell(object, type)
              return events
            })
          ),
          Stream.tapError(({ _tag }) => Effect.sync(() => _tag === "VersionExpired" && world.count("410")))
        ),
      label: (ref, labels) =>
        call(
          Effect.gen(function* () {
            const before = yield* cluster.get(ref.name)
            yield* cluster.label(ref, labels)
            const after = yield* cluster.get(ref.name)
            if (after !== before) witness.labelled(after as StoredObject)
          })
        )
    }
  }
}
