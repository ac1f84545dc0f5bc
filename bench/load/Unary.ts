/** A load generator for unary calls. Requests are encoded beforehand and replies only framed, so that it costs little. */
import { type DescMethod, create, type MessageInitShape, toBinary } from "@bufbuild/protobuf"
import { once } from "node:events"
import { connect } from "node:net"

/** A whole HTTP/1.1 request. */
export const post = (path: string, contentType: string, body: Uint8Array): Buffer =>
  Buffer.concat([
    Buffer.from(
      `POST ${path} HTTP/1.1\r\nhost: 127.0.0.1\r\ncontent-type: ${contentType}\r\n` +
        `connect-protocol-version: 1\r\ncontent-length: ${body.length}\r\n\r\n`
    ),
    body
  ])

/** The path of an RPC. */
export const pathOf = ({ name, parent }: DescMethod): string => `/${parent.typeName}/${name}`

/** The binary request of an RPC. */
export const encode = <Method extends DescMethod>(
  method: Method,
  request: MessageInitShape<Method["input"]>
): Uint8Array => toBinary(method.input, create(method.input, request))

/** A Connect call in binary. */
export const call = <Method extends DescMethod>(method: Method, request: MessageInitShape<Method["input"]>): Buffer =>
  post(pathOf(method), "application/proto", encode(method, request))

/** The body of a reply, once all of it is here. */
const bodyOf = (reply: Buffer): Buffer | undefined => {
  const start = reply.indexOf("\r\n\r\n") + 4
  if (start < 4) return undefined
  const length = /content-length: (\d+)/i.exec(reply.toString("latin1", 0, start))?.[1]
  if (length !== undefined) return reply.length >= start + Number(length) ? reply.subarray(start) : undefined
  const chunks: Array<Buffer> = []
  for (let at = start, end; (end = reply.indexOf("\r\n", at)) >= 0;) {
    const size = parseInt(reply.toString("latin1", at, end), 16)
    at = end + size + 4
    if (at > reply.length) break
    if (size === 0) return Buffer.concat(chunks)
    chunks.push(reply.subarray(end + 2, at - 2))
  }
  return undefined
}

/** One caller, on a connection of its own, with one call at a time. */
export const caller = async (url: string) => {
  const socket = connect({ host: "127.0.0.1", port: Number(new URL(url).port), noDelay: true })
  await once(socket, "connect")
  let waiting: { resolve: (body: Buffer) => void; reject: (error: Error) => void } | undefined
  let reply: Buffer | undefined
  socket.on("error", () => undefined).on("close", () => waiting?.reject(new Error("the connection closed")))
  socket.on("data", (data: Buffer) => {
    reply = reply ? Buffer.concat([reply, data]) : data
    const body = bodyOf(reply)
    if (body === undefined) return
    if (reply.toString("latin1", 9, 12) === "200") waiting?.resolve(body)
    else waiting?.reject(new Error(reply.toString()))
    reply = undefined
  })
  return {
    send: (request: Buffer) =>
      new Promise<Buffer>((resolve, reject) => {
        waiting = { resolve, reject }
        socket.write(request)
      }),
    close: () => void socket.destroy()
  }
}

/**
 * Has a number of callers work through the jobs, or as many as they start in the time given, and says how many those
 * were. A job is a list of calls, made one after another.
 */
export const runJobs = async (
  url: string,
  callers: number,
  jobs: ReadonlyArray<ReadonlyArray<Buffer>>,
  millis = Infinity
): Promise<number> => {
  const deadline = performance.now() + millis
  let started = 0
  const work = async () => {
    const { close, send } = await caller(url)
    while (started < jobs.length && performance.now() < deadline) {
      for (const request of jobs[started++] ?? []) await send(request)
    }
    close()
  }
  await Promise.all(Array.from({ length: callers }, work))
  return started
}

/** The milliseconds that each of the calls takes, made one after another. */
export const latencies = async (url: string, requests: Iterable<Buffer>): Promise<Array<number>> => {
  const { close, send } = await caller(url)
  const times: Array<number> = []
  for (const request of requests) {
    const started = performance.now()
    await send(request)
    times.push(performance.now() - started)
  }
  close()
  return times
}
