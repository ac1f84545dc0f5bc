import type { Extension, PGlite } from "@electric-sql/pglite"
import { Effect, Predicate, type Scope } from "effect"
import fs from "node:fs"
import { DatabaseSetupFailed } from "../postgres/Database.js"

/** PGlite's `fdatasync` does nothing and cannot be hooked, so the WAL must use `fsync`. */
const DURABLE_SETTINGS = ["-c", "fsync=on", "-c", "wal_sync_method=fsync"]

/** The part of Emscripten's Node file system that is needed here. PGlite's types leave it out. */
interface NodeFileSystem {
  readonly stream_ops: { fsync?: (stream: { readonly nfd: number }) => void }
  /** Turns Node's errors into errno values, so that Postgres sees a failed sync. */
  readonly tryFSOperation: (operation: () => void) => void
}

const isNodeFileSystem = (value: unknown): value is NodeFileSystem =>
  Predicate.hasProperty(value, "stream_ops") && Predicate.hasProperty(value, "tryFSOperation")

const addFsync = ({ NODEFS }: { readonly NODEFS: unknown }) => {
  if (!isNodeFileSystem(NODEFS)) throw new Error("this version of PGlite cannot be made to sync its writes")
  NODEFS.stream_ops.fsync = (stream) => NODEFS.tryFSOperation(() => fs.fsyncSync(stream.nfd))
}

/** PGlite's `fsync` succeeds without doing anything. As an extension, the real one is in place for crash recovery too. */
const realFsync: Extension = {
  name: "real-fsync",
  setup: (_, options: { readonly preRun: ReadonlyArray<unknown> }) =>
    Promise.resolve({ emscriptenOpts: { ...options, preRun: [...options.preRun, addFsync] } })
}

const create = async (cluster: string | undefined): Promise<PGlite> => {
  // Imported here, so that users of a Postgres server never load it.
  const { PGlite } = await import("@electric-sql/pglite")
  if (cluster === undefined) return PGlite.create()
  return PGlite.create({
    dataDir: cluster,
    extensions: { realFsync },
    startParams: [...PGlite.defaultStartParams.filter((param) => param !== "-F"), ...DURABLE_SETTINGS]
  })
}

/** Runs PGlite on the cluster at an absolute path, or in memory, and shuts it down cleanly with the scope. */
export const start = (cluster?: string): Effect.Effect<PGlite, DatabaseSetupFailed, Scope.Scope> =>
  Effect.acquireRelease(
    Effect.tryPromise({
      try: () => create(cluster),
      catch: (cause) =>
        new DatabaseSetupFailed({
          message: `The embedded database in ${cluster ?? "memory"} did not start: ${String(cause)}`
        })
    }),
    (engine) => Effect.promise(() => engine.close())
  )
