import type { DescMethod } from "@bufbuild/protobuf"
import { MethodOptions_IdempotencyLevel } from "@bufbuild/protobuf/wkt"
import type { ConnectError } from "@connectrpc/connect"
import { compressionNegotiate } from "@connectrpc/connect/protocol"
import * as Connect from "@connectrpc/connect/protocol-connect"
import * as Grpc from "@connectrpc/connect/protocol-grpc"
import * as GrpcWeb from "@connectrpc/connect/protocol-grpc-web"
import { compressionGzip } from "@connectrpc/connect-node"
import type { NodeRequest } from "../http/Route.js"

/** What the protocols differ in, apart from how a call ends, which `http/Refusal.ts` knows. */
interface Protocol {
  readonly hasEnvelopes: boolean
  readonly encodingHeader: string
  readonly acceptHeader: string
  readonly timeoutHeader: string
  readonly parseTimeout: typeof Connect.parseTimeout
}

const connectUnary: Protocol = {
  hasEnvelopes: false,
  encodingHeader: "content-encoding",
  acceptHeader: "accept-encoding",
  timeoutHeader: "connect-timeout-ms",
  parseTimeout: Connect.parseTimeout
}

const connectStream: Protocol = {
  ...connectUnary,
  hasEnvelopes: true,
  encodingHeader: "connect-content-encoding",
  acceptHeader: "connect-accept-encoding"
}

const grpc: Protocol = {
  hasEnvelopes: true,
  encodingHeader: "grpc-encoding",
  acceptHeader: "grpc-accept-encoding",
  timeoutHeader: "grpc-timeout",
  parseTimeout: Grpc.parseTimeout
}

/** How one call is spoken. */
export interface Dialect {
  readonly protocol: Protocol
  /** The content type of a reply. */
  readonly contentType: string
  readonly isJson: boolean
  /** The parameters of a GET, which hold its message. */
  readonly query: URLSearchParams | undefined
  readonly sendsGzip: boolean
  readonly acceptsGzip: boolean
  readonly timeoutMs: number | undefined
  /** What is wrong with the headers. It is answered in the call's own protocol. */
  readonly error: ConnectError | undefined
}

/** The HTTP statuses for a request that is in none of the protocols. */
const notSpoken = { method: 405, contentType: 415, httpVersion: 505 } as const

/** Node's Brotli compresses at its slowest setting, and every Flyte client has gzip. */
const compressions = [compressionGzip]

const protocolOf = (type: string, { methodKind }: DescMethod): Protocol | undefined => {
  const connect = Connect.parseContentType(type)
  if (connect === undefined) {
    return Grpc.parseContentType(type) || GrpcWeb.parseContentType(type)?.text === false ? grpc : undefined
  }
  if (methodKind === "unary") return connect.stream ? undefined : connectUnary
  return connect.stream ? connectStream : undefined
}

const allowsGet = ({ idempotency, methodKind }: DescMethod) =>
  methodKind === "unary" && idempotency === MethodOptions_IdempotencyLevel.NO_SIDE_EFFECTS

/** The dialect of a request, or the HTTP status that turns it away. */
export const dialectOf = (request: NodeRequest, method: DescMethod): Dialect | number => {
  if (method.methodKind === "bidi_streaming" && request.httpVersionMajor < 2) return notSpoken.httpVersion
  const isGet = request.method === "GET" && allowsGet(method)
  if (!isGet && request.method !== "POST") return notSpoken.method

  const header = (name: string) => request.headers[name]?.toString() ?? null
  const query = isGet ? new URLSearchParams(request.url?.replace(/^[^?]*/, "")) : undefined
  const type = (query ? `application/${query.get("encoding")}` : (header("content-type") ?? "")).toLowerCase()
  const protocol = protocolOf(type, method)
  if (protocol === undefined || (isGet && protocol !== connectUnary)) return notSpoken.contentType

  const encoding = query ? query.get("compression") : header(protocol.encodingHeader)
  const compression = compressionNegotiate(compressions, encoding, header(protocol.acceptHeader), protocol.acceptHeader)
  const timeout = protocol.parseTimeout(header(protocol.timeoutHeader), Infinity)
  return {
    protocol,
    contentType: type.split(";", 1).join(),
    isJson: type.includes("json"),
    query,
    sendsGzip: compression.request !== null,
    acceptsGzip: compression.response !== null,
    timeoutMs: timeout.timeoutMs,
    error: compression.error ?? timeout.error
  }
}
