import { constants, type Http2Session } from "node:http2"
import type { Socket } from "node:net"
import { RequestRefused, StatusCode } from "../../domain/Errors.js"
import { endCall } from "./Refusal.js"
import type { Call, NodeRequest, NodeResponse, StreamOptions } from "./Route.js"
import type { ServerLimits } from "./ServerLimits.js"

interface Connection {
  readonly socket: Socket
  session?: Http2Session
  calls: number
  /** When it is closed if it has no call. */
  idleDeadline: number
  lastPingAt: number
  awaitsPong: boolean
}

interface OpenCall {
  readonly request: NodeRequest
  readonly response: NodeResponse
  readonly startedAt: number
  stream: StreamOptions | undefined
  /** The response is over, and Node is discarding the rest of an HTTP/1.1 body. */
  answered: boolean
}

/** What callers are told once shutdown has begun. */
export const shuttingDown = new RequestRefused({ code: StatusCode.Unavailable, message: "the server is shutting down" })

const hasWholeBody = (request: NodeRequest): boolean =>
  request.complete || ("stream" in request && request.stream.state.remoteClose === 1)

const cut = ({ request }: OpenCall): void => {
  if (!("stream" in request)) return void request.socket.destroy()
  request.stream.close(constants.NGHTTP2_CANCEL)
  // Closing alone waits for unsent data, which a peer that does not read never takes.
  request.stream.destroy()
}

const close = ({ session, socket }: Connection): void => {
  session?.destroy()
  socket.destroy()
}

/**
 * A server's open connections and calls, and their time limits. One periodic check stands in for a timer per request.
 * Time is counted in checks, so a pause of this process is not held against its clients.
 */
export class Traffic {
  private now = 0
  private readonly connections = new Map<Socket, Connection>()
  private readonly sessions = new WeakMap<Http2Session, Connection>()
  private readonly calls = new Set<OpenCall>()

  constructor(private readonly limits: ServerLimits) {}

  /** Starts the wait for a connection's first request. */
  addConnection(socket: Socket): void {
    const idleDeadline = this.now + this.limits.headersMs
    this.connections.set(socket, { socket, calls: 0, idleDeadline, lastPingAt: this.now, awaitsPong: false })
    socket.once("close", () => this.connections.delete(socket))
  }

  /** Notes that a connection speaks HTTP/2. */
  addSession(socket: Socket, session: Http2Session): void {
    const connection = this.connections.get(socket)
    if (connection === undefined) return
    connection.session = session
    this.sessions.set(session, connection)
  }

  /** Follows a call until it is over. It counts as unary until the returned function says otherwise. */
  addCall(request: NodeRequest, response: NodeResponse): Call["keepOpen"] {
    const connection =
      "stream" in request
        ? request.stream.session && this.sessions.get(request.stream.session)
        : this.connections.get(request.socket)
    const call: OpenCall = { request, response, startedAt: this.now, stream: undefined, answered: false }
    this.calls.add(call)
    if (connection !== undefined) connection.calls++
    response.on("close", () => {
      call.answered = true
      if (request.complete) this.calls.delete(call)
      if (connection === undefined) return
      connection.calls--
      connection.idleDeadline = this.now + this.limits.idleMs
    })
    return (options = {}) => void (call.stream = options)
  }

  /** Closes whatever has passed a limit. */
  check(elapsedMs: number): void {
    this.now += elapsedMs
    for (const call of this.calls) {
      if (this.isOverdue(call)) cut(call)
      else if (!this.isOver(call)) continue
      this.calls.delete(call)
    }
    for (const connection of this.connections.values()) {
      if (connection.calls === 0 && this.now > connection.idleDeadline) close(connection)
      else if (this.now - connection.lastPingAt > this.limits.pingMs) this.ping(connection)
    }
  }

  /** Tells clients to send no more requests on their connections. */
  goAway(): void {
    for (const { session } of this.connections.values()) session?.close()
    for (const { request, response } of this.calls) {
      if (!("stream" in request) && !response.headersSent) response.setHeader("connection", "close")
    }
  }

  /** Whether a call is under way, of any kind or only of the unary kind. */
  isBusy(kind: "unary" | "any"): boolean {
    return Array.from(this.calls).some((call) => !call.answered && (kind === "any" || call.stream === undefined))
  }

  /** Ends each stream with `unavailable`, on which clients connect again. */
  endStreams(): void {
    for (const { request, response, stream, answered } of this.calls) {
      if (stream === undefined || answered) continue
      // The handler may still write.
      response.on("error", () => {})
      if (stream.end === undefined) endCall(request, response, shuttingDown)
      else stream.end(shuttingDown)
    }
  }

  /** Closes every connection. */
  closeAll(): void {
    this.connections.forEach(close)
  }

  /** A response that is queued behind another on a pipelined connection hears nothing when the socket closes. */
  private isOver({ request, answered }: OpenCall): boolean {
    return (answered && request.complete) || (!("stream" in request) && request.socket.destroyed)
  }

  private isOverdue({ request, stream, startedAt, answered }: OpenCall): boolean {
    const age = this.now - startedAt
    if (stream === undefined && !answered && age > this.limits.unaryMs) return true
    return age > this.limits.bodyMs && (answered || stream?.duplex !== true) && !hasWholeBody(request)
  }

  /** This also catches unfinished headers, because HTTP/2 allows no other frame until they end. */
  private ping(connection: Connection): void {
    const { session } = connection
    if (session === undefined) return
    if (connection.awaitsPong || session.destroyed) return close(connection)
    connection.lastPingAt = this.now
    // Node cancels the pings of a session whose peer has said goodbye, though its streams go on.
    if (session.closed) return
    connection.awaitsPong = true
    session.ping(() => (connection.awaitsPong = false))
  }
}
