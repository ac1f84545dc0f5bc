import { Effect, type Scope } from "effect"
import { once } from "node:events"
import * as Net from "node:net"
import { Transform, Writable } from "node:stream"
import { Worker } from "node:worker_threads"
import * as Process from "./Process.js"

/** In each direction of a connection. Past it the sender is slowed. */
const MAX_CHUNKS_IN_FLIGHT = 256

/** A TCP proxy between loopback ports that fails on command. */
export interface Proxy {
  readonly port: number
  /** The same URL, on the proxy's port. */
  readonly through: (url: string) => string
  /** Resets every open connection. */
  readonly cut: Effect.Effect<void>
  /** Refuses new connections until `accept`. Open ones go on. */
  readonly refuse: Effect.Effect<void>
  readonly accept: Effect.Effect<void, Process.ServerError>
  /** Holds back all bytes and closes, on open and new connections, until `thaw`. */
  readonly freeze: Effect.Effect<void>
  readonly thaw: Effect.Effect<void>
}

// Node's timers are off by up to a millisecond, and spinning would take a core. A sleeping thread has neither fault.
const ALARM_THREAD = `
  const { parentPort } = process.getBuiltinModule("node:worker_threads")
  const cell = new Int32Array(new SharedArrayBuffer(4))
  parentPort.on("message", (due) => {
    Atomics.wait(cell, 0, 0, Number(due - process.hrtime.bigint()) / 1e6)
    parentPort.postMessage(null)
  })`

/** Gives a function that waits `millis`. All waits are equally long, so they end in the order they began. */
const makeDelay = (millis: number) =>
  Effect.gen(function* () {
    const worker = yield* Effect.acquireRelease(
      Effect.sync(() => new Worker(ALARM_THREAD, { eval: true, execArgv: [] })),
      (acquired) => Effect.promise(() => acquired.terminate())
    )
    yield* Process.attempt("start the proxy's timer", () => once(worker, "online"))
    const waiting: Array<() => void> = []
    worker.on("message", () => waiting.shift()?.())
    return () =>
      new Promise<void>((resolve) => {
        waiting.push(resolve)
        worker.postMessage(process.hrtime.bigint() + BigInt(Math.round(millis * 1e6)))
      })
  })

/** Copies one direction. Each chunk, and the close, passes once its own `passage` has resolved. */
const forward = (from: Net.Socket, to: Net.Socket, passage: () => Promise<void>) => {
  const stamp = new Transform({
    readableObjectMode: true,
    readableHighWaterMark: MAX_CHUNKS_IN_FLIGHT,
    transform: (chunk: Buffer, _encoding, done) => done(null, { chunk, due: passage() })
  })
  const release = new Writable({
    objectMode: true,
    write: ({ chunk, due }: { chunk: Buffer; due: Promise<void> }, _encoding, done) =>
      void due.then(() => to.write(chunk, () => done())),
    final: (done) => void passage().then(() => to.end(() => done()))
  })
  from.on("error", () => void passage().then(() => reset(to)))
  from.pipe(stamp).pipe(release)
}

const reset = (socket: Net.Socket) =>
  socket.destroyed || socket.connecting || socket.writableEnded ? socket.destroy() : socket.resetAndDestroy()

/** Starts a proxy to a loopback port. `delayMillis` applies each way, so a round trip gains twice that. */
export const start = (
  targetPort: number,
  options: { readonly delayMillis?: number } = {}
): Effect.Effect<Proxy, Process.ServerError, Scope.Scope> =>
  Effect.gen(function* () {
    const delay = options.delayMillis ? yield* makeDelay(options.delayMillis) : () => Promise.resolve()
    let frozen: { readonly thawed: Promise<void>; readonly thaw: () => void } | undefined
    const passage = () => delay().then(() => frozen?.thawed)

    const sockets = new Set<Net.Socket>()
    const socketOptions = { noDelay: true, allowHalfOpen: true }
    const server = Net.createServer(socketOptions, (client) => {
      const target = Net.connect({ ...socketOptions, host: Process.LOOPBACK, port: targetPort })
      for (const socket of [client, target]) sockets.add(socket.once("close", () => sockets.delete(socket)))
      forward(client, target, passage)
      forward(target, client, passage)
    })

    const port = yield* Process.freePort
    const cut = Effect.sync(() => sockets.forEach(reset))
    const refuse = Effect.sync(() => void server.close())
    const accept = Process.attempt(`listen on port ${port}`, async () => {
      if (!server.listening) await once(server.listen(port, Process.LOOPBACK), "listening")
    })
    yield* Effect.acquireRelease(accept, () => Effect.zipRight(refuse, cut))
    return {
      port,
      through: (url) => Object.assign(new URL(url), { port: String(port) }).href,
      cut,
      refuse,
      accept,
      freeze: Effect.sync(() => {
        let thaw = () => {}
        frozen ??= { thawed: new Promise((resolve) => (thaw = resolve)), thaw }
      }),
      thaw: Effect.sync(() => {
        frozen?.thaw()
        frozen = undefined
      })
    }
  })
