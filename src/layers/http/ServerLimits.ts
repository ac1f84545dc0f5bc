/** What one server tolerates of its clients. Times are in milliseconds. */
export interface ServerLimits {
  /** For a TLS handshake, for a new connection's first request, and for the headers of each HTTP/1.1 request. */
  readonly headersMs: number
  /** From a request's headers to the end of its body, unless the body is a stream. */
  readonly bodyMs: number
  /** From a unary call's headers to the last byte of its answer, which a client may never read. */
  readonly unaryMs: number
  /** How long a connection stays open between requests. */
  readonly idleMs: number
  /** An HTTP/2 peer is pinged this often, and has as long to answer. TCP keep-alive starts after the same time. */
  readonly pingMs: number
  /** How long shutdown waits for unary calls. */
  readonly drainMs: number
  /** Further connections are closed at once. */
  readonly connections: number
  /** Concurrent calls on one HTTP/2 connection. Clients queue the rest. */
  readonly streamsPerConnection: number
  /** What the bodies of over 64 KiB may add up to, among the calls that are not yet answered. */
  readonly largeBodyBytes: number
}

/** The limits of a server that sets none. */
export const defaultLimits: ServerLimits = {
  headersMs: 10_000,
  bodyMs: 30_000,
  unaryMs: 120_000,
  // A proxy must be the first to close, or it sends requests into closing connections. Google Cloud's waits 600 s.
  idleMs: 620_000,
  pingMs: 30_000,
  drainMs: 5_000,
  connections: 10_000,
  // A watcher keeps about 1,000 calls in flight.
  streamsPerConnection: 4_096,
  // Four of the largest size. Decoding and storing a body takes several times its size.
  largeBodyBytes: 64 * 1024 * 1024
}

/** How often the time limits are checked, and so how late one may take effect. */
export const checkIntervalMs = (limits: ServerLimits): number =>
  Math.ceil(Math.min(1_000, limits.headersMs / 4, limits.bodyMs / 4, limits.pingMs / 4))
