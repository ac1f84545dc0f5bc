import * as http from "node:http"
import * as http2 from "node:http2"
import type { Socket } from "node:net"
import type { TLSSocket } from "node:tls"
import type { NodeRequest, NodeResponse } from "./Route.js"
import { checkIntervalMs, type ServerLimits } from "./ServerLimits.js"
import type { Traffic } from "./Traffic.js"

/** Node's default of 64 KiB makes a large request or a pipelined stream wait a round trip for each 64 KiB. */
const streamWindowBytes = 1024 * 1024
const connectionWindowBytes = 16 * 1024 * 1024

/** Node resets new streams while a session buffers more than this. One reply can pass its default of 10. */
const sessionMemoryMegabytes = 256

/** How the HTTP/2 preface starts. No HTTP/1.1 method has this name. */
const http2Start = "PRI "

/** Speaks HTTP/1.1 or HTTP/2 on connections that another server accepted. */
export interface Protocols {
  /** Tells the protocol from the first bytes. */
  readonly acceptPlain: (socket: Socket) => void
  /** Takes the protocol that ALPN chose. */
  readonly acceptSecure: (socket: TLSSocket) => void
  readonly close: () => void
}

/** Sends the requests of both protocols to one listener. */
export const make = (
  listener: (request: NodeRequest, response: NodeResponse) => void,
  traffic: Traffic,
  limits: ServerLimits
): Protocols => {
  const http1Server = http.createServer(
    {
      headersTimeout: limits.headersMs,
      // Node's limit would cut request streams too. Traffic tells them from slow bodies.
      requestTimeout: 0,
      keepAliveTimeout: limits.idleMs,
      connectionsCheckingInterval: checkIntervalMs(limits)
    },
    listener
  )
  // Node checks `headersTimeout` only on a server that it believes to be listening.
  http1Server.emit("listening")

  const http2Server = http2.createServer(
    {
      maxSessionMemory: sessionMemoryMegabytes,
      settings: { maxConcurrentStreams: limits.streamsPerConnection, initialWindowSize: streamWindowBytes }
    },
    listener
  )

  const speak = (socket: Socket, isHttp2: boolean): void => {
    if (!isHttp2) {
      http1Server.emit("connection", socket)
      return void socket.resume()
    }
    http2Server.once("session", (session) => {
      traffic.addSession(socket, session)
      session.once("connect", () => session.destroyed || session.setLocalWindowSize(connectionWindowBytes))
    })
    http2Server.emit("connection", socket)
  }

  const sniff = (socket: Socket, before: Buffer): void =>
    void socket.once("data", (chunk) => {
      const seen = Buffer.concat([before, chunk])
      if (seen.length < http2Start.length) return sniff(socket, seen)
      socket.pause().unshift(seen)
      speak(socket, seen.toString("latin1", 0, http2Start.length) === http2Start)
    })

  return {
    acceptPlain: (socket) => {
      traffic.addConnection(socket.on("error", () => socket.destroy()))
      sniff(socket, Buffer.alloc(0))
    },
    acceptSecure: (socket) => {
      traffic.addConnection(socket)
      speak(socket, socket.alpnProtocol === "h2")
    },
    close: () => void http1Server.close()
  }
}
