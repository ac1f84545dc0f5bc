import { Effect, type Scope } from "effect"
import * as fs from "node:fs"
import { join, resolve } from "node:path"
import { DatabaseSetupFailed } from "../postgres/Database.js"

const LOCK = "lock"
const CLUSTER = "pgdata"
/** Present until the first start has finished, so whatever lies beside it was never acknowledged to anyone. */
const UNFINISHED = "initializing"
const EXPECTED_ENTRIES = new Set([LOCK, CLUSTER, UNFINISHED, "lost+found", ".DS_Store"])
const PRIVATE = 0o700

const unusable = (dataDir: string, cause: unknown): DatabaseSetupFailed =>
  new DatabaseSetupFailed({
    message: `Cannot use the data directory ${resolve(dataDir)}: ${cause instanceof Error ? cause.message : String(cause)}`
  })

const syncPath = (path: string) => {
  const descriptor = fs.openSync(path, "r")
  try {
    fs.fsyncSync(descriptor)
  } finally {
    fs.closeSync(descriptor)
  }
}

const prepareFolder = (dataDir: string) => {
  if (fs.statSync(dataDir, { throwIfNoEntry: false })?.isDirectory() === false) throw new Error("it is not a directory")
  fs.mkdirSync(dataDir, { recursive: true, mode: PRIVATE })
  const foreign = fs.readdirSync(dataDir).find((entry) => !EXPECTED_ENTRIES.has(entry))
  if (foreign !== undefined) {
    throw new Error(`it holds other things, such as ${JSON.stringify(foreign)}. Choose a new or empty directory`)
  }
  // The root of a mounted volume may belong to someone else. The cluster inside is private either way.
  if (fs.statSync(dataDir).uid === process.getuid?.()) fs.chmodSync(dataDir, PRIVATE)
}

/** Returns whether the cluster has yet to be created. */
const prepareCluster = (dataDir: string): boolean => {
  const cluster = join(dataDir, CLUSTER)
  if (fs.existsSync(cluster) && !fs.existsSync(join(dataDir, UNFINISHED))) {
    if (fs.existsSync(join(cluster, "PG_VERSION"))) return false
    throw new Error(`${CLUSTER} is damaged or is not a database: it has no PG_VERSION`)
  }
  fs.writeFileSync(join(dataDir, UNFINISHED), "")
  syncPath(dataDir)
  fs.rmSync(cluster, { recursive: true, force: true })
  fs.mkdirSync(cluster, PRIVATE)
  return true
}

/** PGlite unpacks a new cluster without syncing it. */
const finishCluster = (dataDir: string) => {
  const cluster = join(dataDir, CLUSTER)
  for (const entry of fs.readdirSync(cluster, { recursive: true, encoding: "utf8" })) syncPath(join(cluster, entry))
  syncPath(cluster)
  fs.rmSync(join(dataDir, UNFINISHED))
  syncPath(dataDir)
  syncPath(join(dataDir, ".."))
}

/**
 * Takes the folder for this scope alone, and calls `open` with the path of the Postgres cluster in it.
 * The lock is the operating system's, so it ends with the process, however that ends.
 */
export const claim = <A>(
  dataDir: string,
  open: (cluster: string) => Effect.Effect<A, DatabaseSetupFailed, Scope.Scope>
): Effect.Effect<A, DatabaseSetupFailed, Scope.Scope> =>
  Effect.gen(function* () {
    const fail = (cause: unknown) => unusable(dataDir, cause)
    const attempt = <B>(step: () => B) => Effect.try({ try: step, catch: fail })
    const { tryLock } = yield* Effect.tryPromise({ try: () => import("fs-native-extensions"), catch: fail })

    yield* attempt(() => prepareFolder(dataDir))
    const lock = yield* Effect.acquireRelease(
      attempt(() => fs.openSync(join(dataDir, LOCK), "a+", 0o600)),
      (descriptor) => Effect.sync(() => fs.closeSync(descriptor))
    )
    yield* attempt(() => {
      if (!tryLock(lock)) {
        throw new Error(`another flyte-recorder is using it (process ${Number(fs.readFileSync(lock, "utf8"))})`)
      }
      fs.ftruncateSync(lock)
      fs.writeSync(lock, String(process.pid))
    })

    const isNew = yield* attempt(() => prepareCluster(dataDir))
    const opened = yield* open(resolve(dataDir, CLUSTER))
    if (isNew) yield* attempt(() => finishCluster(dataDir))
    return opened
  })
