import { Clock, Data, type Duration, Effect, Schedule, type Scope } from "effect"
import * as ChildProcess from "node:child_process"
import { randomInt } from "node:crypto"
import { once } from "node:events"
import * as Fs from "node:fs/promises"
import * as Net from "node:net"
import * as Os from "node:os"
import * as Path from "node:path"
import { promisify } from "node:util"

/** The only address that test servers listen on. */
export const LOOPBACK = "127.0.0.1"

const KEPT_OUTPUT_CHARACTERS = 32_000
const READY_TIMEOUT = "90 seconds"
const STOP_TIMEOUT = "15 seconds"
const POLL_INTERVAL = "50 millis"
// Below the ephemeral range, so that no outgoing connection takes a port while its server restarts.
const PORTS = { from: 15_000, to: 32_000, attempts: 50 }

/** A test server could not be found, started or spoken to. */
export class ServerError extends Data.TaggedError("ServerError")<{
  readonly message: string
  readonly cause?: unknown
}> {}

/** Runs a promise, and names the step if it fails. */
export const attempt = <A>(step: string, start: (signal: AbortSignal) => Promise<A>) =>
  Effect.tryPromise({ try: start, catch: (cause) => new ServerError({ message: `${step}: ${String(cause)}`, cause }) })

/** Real servers keep real time, even in a test that runs on `TestClock`. */
const inRealTime = Effect.withClock(Clock.make())

/** Repeats `check` until it succeeds. When time is up, fails with its last failure. */
export const eventually = <A, E, R>(check: Effect.Effect<A, E, R>, within: Duration.DurationInput = READY_TIMEOUT) =>
  check.pipe(Effect.retry(Schedule.spaced(POLL_INTERVAL).pipe(Schedule.upTo(within))), inRealTime)

/** A loopback port that nothing listens on. */
export const freePort = attempt("find a free port", async () => {
  const port = randomInt(PORTS.from, PORTS.to)
  const server = Net.createServer().listen(port, LOOPBACK)
  await once(server, "listening")
  await once(server.close(), "close")
  return port
}).pipe(Effect.retry({ times: PORTS.attempts }))

/** A new folder that is removed with the scope. */
export const temporaryDirectory = (name: string) =>
  Effect.acquireRelease(
    attempt("create a folder", () => Fs.mkdtemp(Path.join(Os.tmpdir(), `flyte-recorder-${name}-`))),
    (directory) => Effect.promise(() => Fs.rm(directory, { recursive: true, force: true }))
  )

/** Reads a text file. */
export const readFile = (path: string) => attempt(`read ${path}`, () => Fs.readFile(path, "utf8"))

/** Writes a file that only its owner can read, and gives its path. */
export const writeFile = (path: string, text: string) =>
  attempt(`write ${path}`, () => Fs.writeFile(path, text, { mode: 0o600 })).pipe(Effect.as(path))

/** Succeeds when a GET of `url` answers 2xx. */
export const answersOk = (url: string) =>
  attempt(`GET ${url}`, async (signal) => {
    const response = await fetch(url, { signal })
    const body = await response.text()
    if (!response.ok) throw new Error(`${response.status} ${body}`)
  })

/** Where and as whom a program runs. `env` adds to this process's environment. */
export type RunOptions = Pick<ChildProcess.SpawnOptions, "cwd" | "env" | "uid" | "gid">

const withEnvironment = ({ cwd, env, uid, gid }: RunOptions) => ({ cwd, uid, gid, env: { ...process.env, ...env } })

/** Runs a program to its end and gives its standard output. */
export const run = (command: string, args: ReadonlyArray<string>, options: RunOptions = {}) =>
  attempt(`run ${command}`, (signal) =>
    promisify(ChildProcess.execFile)(command, args, { ...withEnvironment(options), signal })
  ).pipe(Effect.map(({ stdout }) => stdout))

/** A long-running program. */
export interface Command extends RunOptions {
  readonly command: string
  readonly args: ReadonlyArray<string>
  /** What asks it to stop. The default is SIGTERM. */
  readonly stopSignal?: NodeJS.Signals
}

/** A running program. */
export interface Child {
  readonly pid: number
  /** The end of what it has written to standard output and standard error. */
  readonly output: Effect.Effect<string>
  /** Waits for its end, and gives the exit code or the signal. */
  readonly exited: Effect.Effect<number | NodeJS.Signals | null>
  readonly signal: (signal: NodeJS.Signals) => Effect.Effect<void>
  /** Asks it to stop and waits. Kills it if it takes too long. */
  readonly stop: Effect.Effect<void>
  /** Sends SIGKILL and waits. */
  readonly kill: Effect.Effect<void>
  /** Polls `check` until it succeeds. Fails, showing the output, if the program ends or time is up first. */
  readonly waitUntil: <A, E>(check: Effect.Effect<A, E>) => Effect.Effect<A, ServerError>
}

const launch = ({ command, args, stopSignal = "SIGTERM", ...options }: Command) =>
  attempt(`start ${command}`, async (): Promise<Child> => {
    // With a parent-death signal, Linux ends the child even when this process is killed and runs no finalizer.
    const child =
      process.platform === "linux"
        ? ChildProcess.spawn("setpriv", ["--pdeathsig", "KILL", command, ...args], withEnvironment(options))
        : ChildProcess.spawn(command, args, withEnvironment(options))
    let output = ""
    for (const stream of [child.stdout, child.stderr]) {
      stream.setEncoding("utf8").on("data", (text: string) => (output = (output + text).slice(-KEPT_OUTPUT_CHARACTERS)))
    }
    const closed = new Promise<number | NodeJS.Signals | null>((resolve) =>
      child.once("close", (code, signal) => resolve(code ?? signal))
    )
    await once(child, "spawn")
    if (child.pid === undefined) throw new Error("it has no process id")

    const exited = Effect.promise(() => closed)
    const signal = (name: NodeJS.Signals) => Effect.sync(() => void child.kill(name))
    const kill = signal("SIGKILL").pipe(Effect.zipLeft(exited))
    const stop = signal(stopSignal).pipe(
      Effect.zipLeft(exited.pipe(Effect.interruptible, Effect.timeout(STOP_TIMEOUT), inRealTime)),
      Effect.orElse(() => kill)
    )
    const waitUntil: Child["waitUntil"] = (check) =>
      eventually(Effect.timeout(check, READY_TIMEOUT)).pipe(
        Effect.mapError((error) => `is not ready (${String(error)})`),
        Effect.raceFirst(Effect.flatMap(exited, (status) => Effect.fail(`ended with ${status}`))),
        Effect.mapError((problem) => new ServerError({ message: `${command} ${problem}. Its output:\n${output}` }))
      )
    return { pid: child.pid, output: Effect.sync(() => output), exited, signal, stop, kill, waitUntil }
  })

/** Starts a program that stops with the scope. */
export const spawn = (command: Command): Effect.Effect<Child, ServerError, Scope.Scope> =>
  Effect.acquireRelease(launch(command), (child) => child.stop)

/** A program that can be ended and started again with the same arguments. */
export interface Server {
  /** The latest process. */
  readonly child: Effect.Effect<Child>
  readonly pid: Effect.Effect<number>
  readonly stop: Effect.Effect<void>
  readonly kill: Effect.Effect<void>
  /** Starts it again, stopping it first if it still runs, and waits until it is ready. */
  readonly restart: Effect.Effect<void, ServerError>
}

/** Starts a program and waits until `ready` succeeds. Its latest process stops with the scope. */
export const serve = <E>(command: Command, ready: Effect.Effect<unknown, E>) =>
  Effect.gen(function* () {
    const latest = yield* Effect.acquireRelease(
      Effect.map(launch(command), (child) => ({ child })),
      (acquired) => acquired.child.stop
    )
    const child = Effect.sync(() => latest.child)
    const stop = Effect.flatMap(child, (running) => running.stop)
    const untilReady = Effect.flatMap(child, (running) => running.waitUntil(ready))
    const relaunch = Effect.uninterruptible(Effect.map(launch(command), (next) => (latest.child = next)))
    yield* untilReady
    const server: Server = {
      child,
      pid: Effect.map(child, (running) => running.pid),
      stop,
      kill: Effect.flatMap(child, (running) => running.kill),
      restart: Effect.all([stop, relaunch, untilReady], { discard: true })
    }
    return server
  })
