import { Effect, Stream } from "effect"
import { actionKey } from "../../src/domain/ActionId.js"
import { ActionNotFound } from "../../src/domain/Errors.js"
import { receiptLabels } from "../../src/domain/Receipt.js"
import type { ActionRecord } from "../../src/domain/Report.js"
import type { MemoryTables } from "../../src/layers/memory/MemoryTables.js"
import type { ActionReader } from "../../src/services/ActionReader.js"
import type { ActionRepository } from "../../src/services/ActionRepository.js"
import type { Cluster } from "../../src/services/Cluster.js"
import type { RunService } from "../../src/services/RunService.js"
import { hasEnded } from "./History.js"
import type { Checker } from "./World.js"

type Runs = RunService["Type"]

/** Faulty layers to put in. `client` and `cluster` are inside each watcher's process, and the others in the server. */
export interface Mutant {
  readonly client?: (runs: Runs, cluster: Cluster["Type"]) => Runs
  readonly cluster?: (cluster: Cluster["Type"]) => Cluster["Type"]
  readonly server?: (runs: Runs) => Runs
  readonly repository?: (real: ActionRepository["Type"], tables: MemoryTables["Type"]) => ActionRepository["Type"]
  readonly reader?: (real: ActionReader["Type"]) => ActionReader["Type"]
}

/** Bugs, each with the checker that must catch it and the words that it must use. The first three are Flyte's. */
export const mutants: ReadonlyArray<Mutant & { name: string; checker: Checker; says: RegExp }> = [
  {
    name: "OK for an update of no row",
    checker: "durable",
    says: /acknowledged on no row/,
    repository: (real) => ({
      ...real,
      update: (change) => Effect.catchTag(real.update(change), "ActionNotFound", () => Effect.succeed("stale" as const))
    })
  },
  {
    name: "a database error given as NotFound",
    checker: "re-record",
    says: /said to have no row/,
    repository: (real) => ({
      ...real,
      update: (change) => Effect.catchTag(real.update(change), "VerificationFailed", () => new ActionNotFound(change))
    })
  },
  {
    name: "a rejected record counted as stored",
    checker: "durable",
    says: /acknowledged on no row/,
    server: (runs) => ({
      ...runs,
      record: (record) => Effect.catchTag(runs.record(record), "RecordRejected", () => Effect.void)
    })
  },
  {
    name: "a rejected record that the watcher's own client counts as stored",
    checker: "converges",
    says: /with no row/,
    client: (runs) => ({
      ...runs,
      record: (record) => Effect.catchTag(runs.record(record), "RecordRejected", () => Effect.void)
    })
  },
  {
    name: "a record that replaces an open row",
    checker: "durable",
    says: /went from/,
    repository: (real, { actions }) => ({
      ...real,
      insert: (definition, change) =>
        Effect.suspend(() => {
          const [key, row] = [actionKey(change.id), actions.get(actionKey(change.id))]
          if (row !== undefined && !hasEnded(row.status)) actions.delete(key)
          return Effect.tapError(real.insert(definition, change), () => Effect.sync(() => row && actions.set(key, row)))
        })
    })
  },
  {
    name: "a late update that reopens a final row",
    checker: "final",
    says: /went from SUCCEEDED/,
    repository: (real, { actions }) => ({
      ...real,
      update: (change) =>
        Effect.tap(real.update(change), () => {
          const row = actions.get(actionKey(change.id))
          if (row.status.phase !== "SUCCEEDED" || hasEnded(change)) return
          actions.set(actionKey(change.id), { ...row, status: { ...row.status, phase: change.phase } })
        })
    })
  },
  {
    name: "a record after any failed update",
    checker: "re-record",
    says: /with no ActionNotFound/,
    client: (runs) => {
      const records = new Map<number, ActionRecord>()
      return {
        ...runs,
        record: (record) => (records.set(record.status.startedAt, record), runs.record(record)),
        update: (update) =>
          Effect.tapErrorTag(runs.update(update), "VerificationFailed", () => {
            const record = records.get(update.status.startedAt)
            return record === undefined ? Effect.void : Effect.ignore(runs.record(record))
          })
      }
    }
  },
  {
    name: "a receipt ahead of the write",
    checker: "receipt",
    says: /got a receipt for/,
    client: (runs, cluster) => ({
      ...runs,
      update: (update) => {
        const { origin, status } = update
        const label = origin && hasEnded(status) ? cluster.label(origin, receiptLabels("own", origin.uid)) : Effect.void
        return Effect.zipRight(Effect.ignore(label), runs.update(update))
      }
    })
  },
  {
    name: "a receipt that is never written",
    checker: "receipt",
    says: /finished objects have a receipt/,
    cluster: (cluster) => ({ ...cluster, label: () => Effect.void })
  },
  {
    name: "a sweep that finds no open row",
    checker: "converges",
    says: /with (QUEUED|INITIALIZING|RUNNING|PAUSED)/,
    server: (runs) => ({ ...runs, listOpen: () => Effect.succeed([]) })
  },
  {
    name: "a failure stored as a success",
    checker: "converges",
    says: /which no TaskAction did/,
    client: (runs) => ({
      ...runs,
      update: (update) =>
        runs.update(
          update.status.phase === "FAILED" ? { ...update, status: { ...update.status, phase: "SUCCEEDED" } } : update
        )
    })
  },
  {
    name: "streams that rely on hints alone",
    checker: "streams",
    says: /shows .* not /,
    reader: (real) => ({ ...real, revisions: () => Effect.never })
  },
  {
    name: "a list that never drops an object",
    checker: "memory",
    says: /tracks/,
    cluster: (cluster) => {
      const finished = new Map<string, unknown>()
      return {
        ...cluster,
        list: Stream.map(cluster.list, (page) => {
          for (const object of page.objects) {
            if (JSON.stringify(object).includes('"Succeeded"')) finished.set(JSON.stringify(object), object)
          }
          return { ...page, objects: [...finished.values(), ...page.objects] }
        })
      }
    }
  },
  {
    name: "a bug that throws",
    checker: "no defect",
    says: /a bug/,
    client: (runs) => ({ ...runs, update: () => Effect.die("a bug") })
  }
]
