/** The sizes past which a request is refused or a text is cut. docs/guarantees.md lists them. */
export const Limits = {
  /** Four names make a primary key, and a Postgres index entry holds 2,704 bytes. */
  nameBytes: 512,
  /** A longer error message or abort reason is cut and says so. */
  messageBytes: 256 * 1024,
  /** One request or stream message, after decompression. A TaskAction is at most 1.5 MiB. */
  requestBytes: 16 * 1024 * 1024,
  /** Flyte's executor sends at most 400. */
  eventsPerCall: 20_000,
  /** The actions that one `check` takes and one `listOpen` gives. */
  actionsPerCheck: 2_000,
  /** The largest number that the tables' integer columns hold. */
  integer: 2 ** 31 - 1
} as const
