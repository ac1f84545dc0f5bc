import { Effect } from "effect"
import { once } from "node:events"
import * as http from "node:http"
import type { AddressInfo, Server, Socket } from "node:net"

/** Serves a handler on a free loopback port until the scope closes. `sockets` is every connection ever accepted. */
export const listen = (handler, createServer: (handler) => Server = http.createServer) =>
  Effect.gen(function* () {
    const sockets: Array<Socket> = []
    const server = createServer(handler).on("connection", (socket) => sockets.push(socket))
    yield* Effect.acquireRelease(
      Effect.promise(() => once(server.listen(0, "127.0.0.1"), "listening")),
      () =>
        Effect.sync(() => {
          server.close()
          for (const socket of sockets) socket.destroy()
        })
    )
    return { url: `http://127.0.0.1:${(server.address() as AddressInfo).port}`, sockets }
  })
