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

/** A running PGlite, reached through Postgres's wire protocol. */
export interface Engine {
  /** Runs whole protocol messages and gives the reply. Rejects once the engine has crashed. */
  readonly exchange: (request: Buffer) => Promise<Buffer>
  /** Waits until Postgres gives up, as it does when it cannot write its WAL. */
  readonly crashed: Effect.Effect<void>
}

/** After anything but Flush and Terminate, a living Postgres ends its reply with ReadyForQuery. */
const isCutShort = (request: Buffer, reply: Buffer) =>
  !["H\0\0\0\x04", "X\0\0\0\x04"].includes(request.subarray(-5).toString("latin1")) &&
  !reply.subarray(-6).toString("latin1").startsWith("Z\0\0\0\x05")

/** PGlite's types name Emscripten's for it, and do not ship them. */
const isFileSystem = (value: unknown): value is { readonly quit: () => void } => Predicate.hasProperty(value, "quit")

/** Frees a crashed engine's files and timers. The checkpoint in `close` would vouch for writes that failed. */
const abandon = ({ Module }: PGlite) =>
  Effect.zipRight(
    Effect.ignore(Effect.try(() => isFileSystem(Module.FS) && Module.FS.quit())),
    // It reports the exit by throwing.
    Effect.ignore(Effect.try(() => Module._emscripten_force_exit(0)))
  )

/** Runs PGlite on the cluster at an absolute path, or in memory, and shuts it down cleanly with the scope. */
export const start = (cluster?: string): Effect.Effect<Engine, DatabaseSetupFailed, Scope.Scope> =>
  Effect.gen(function* () {
    const crash = yield* Effect.makeLatch()
    let alive = true
    const pglite = yield* Effect.acquireRelease(
      Effect.tryPromise({
        try: () => create(cluster),
        catch: (cause) =>
          new DatabaseSetupFailed({
            message: `The embedded database in ${cluster ?? "memory"} did not start: ${String(cause)}`
          })
      }),
      (pglite) => (alive ? Effect.promise(() => pglite.close()) : abandon(pglite))
    )

    const exchange = async (request: Buffer) => {
      if (!alive) throw new Error("The embedded database has crashed")
      const chunks: Array<Buffer> = []
      const onRawData = (bytes: Uint8Array) => chunks.push(Buffer.from(bytes))
      // `execProtocolRaw` would also parse each reply and keep it for good. A throw leaves the reply cut short.
      await pglite.execProtocolRawStream(request, { syncToFs: false, onRawData }).catch(() => {})
      const reply = Buffer.concat(chunks)
      if (isCutShort(request, reply)) {
        alive = false
        // The reply holds the reason, so it goes first.
        setImmediate(() => crash.unsafeOpen())
      }
      return reply
    }
    return { exchange, crashed: crash.await }
  })
