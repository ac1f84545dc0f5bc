import { Context, Effect, Layer, Record, type Scope } from "effect"
import { RecordRejected, StatusCode, Unavailable, VerificationFailed } from "../../src/domain/Errors.js"
import { rowChange } from "../../src/domain/RowEncoding.js"
import * as MemoryRepository from "../../src/layers/memory/MemoryRepository.js"
import { MemoryTables } from "../../src/layers/memory/MemoryTables.js"
import { ActionReader } from "../../src/services/ActionReader.js"
import { ActionRepository } from "../../src/services/ActionRepository.js"
import * as LocalRunService from "../../src/services/LocalRunService.js"
import { RunQueries } from "../../src/services/RunQueries.js"
import { RunService } from "../../src/services/RunService.js"
import { History } from "./History.js"
import type { Mutant } from "./Mutants.js"
import type { World } from "./World.js"

/** The identity of the simulated cluster. */
export const source = "simulated"

const unavailable = () => new Unavailable({ message: "injected" })
const rejected = () => new RecordRejected({ code: StatusCode.Internal, message: "injected" })
const unverified = () => new VerificationFailed({ message: "injected" })

/** The real run service, on tables in memory that can fail, lose their hints and be restored from a backup. */
export const makeDatabase = (world: World, mutant: Mutant, scope: Scope.Scope) => {
  const { time } = world
  const storage = time.run(Layer.buildWithScope(MemoryRepository.layer, scope))
  const [tables, real] = [Context.get(storage, MemoryTables), Context.get(storage, ActionRepository)]
  const history = new History(world, tables)
  const listeners = new Set<(id: undefined) => void>()
  const state = { downUntil: 0 }

  const failing =
    <Args extends Array<unknown>, A, E, Rejection>(
      method: (...args: Args) => Effect.Effect<A, E>,
      rejection: () => Rejection
    ) =>
    (...args: Args) =>
      Effect.suspend((): Effect.Effect<A, E | Rejection | Unavailable> => {
        if (time.now < state.downUntil) return Effect.fail(unavailable())
        return world.strikes("rejection", 0.1) ? Effect.fail(rejection()) : method(...args)
      })

  const repository: ActionRepository["Type"] = {
    insert: failing(real.insert, rejected),
    insertEvents: failing(real.insertEvents, rejected),
    update: failing(real.update, unverified),
    states: failing(real.states, unverified),
    listOpen: failing(real.listOpen, unverified),
    listen: (onHint) => {
      listeners.add(onHint)
      return real.listen((id) => world.strikes("lost hint", 0.3) || onHint(id))
    }
  }
  const reader = Record.map({ ...Context.get(storage, ActionReader) }, (read) =>
    failing(read as never, unverified)
  ) as never
  const services = time.run(
    Layer.buildWithScope(LocalRunService.layer, scope).pipe(
      Effect.provideService(ActionRepository, mutant.repository?.(repository, tables) ?? repository),
      Effect.provideService(ActionReader, mutant.reader?.(reader) ?? reader)
    )
  )

  /** Takes a backup, and gives the way to restore it. The notes of origins are part of it, as they are in Postgres. */
  const backUp = () => {
    const [actions, events, notes] = [new Map(tables.actions), new Map(tables.events), time.run(real.listOpen(source))]
    return () => {
      tables.actions.clear()
      tables.events.clear()
      // With no row left, this drops every note.
      time.run(real.listOpen(source))
      actions.forEach((row, key) => tables.actions.set(key, row))
      events.forEach((rows, key) => tables.events.set(key, rows))
      for (const { id, ...object } of notes) {
        const change = rowChange({ id, status: { phase: "UNSPECIFIED" }, origin: { source, ...object } }, time.now)
        time.run(real.update(change))
      }
      history.observe("restore")
      for (const action of history.actions.values()) action.hasOrigin = notes.some(({ id }) => id.name === action.name)
      // A restore breaks every connection, and with it LISTEN.
      listeners.forEach((onHint) => onHint(undefined))
    }
  }

  const runs = Context.get(services, RunService)
  return {
    state,
    tables,
    history,
    backUp,
    runs: mutant.server?.(runs) ?? runs,
    queries: Context.get(services, RunQueries)
  }
}
export type Database = ReturnType<typeof makeDatabase>
