import type { Timestamp } from "@bufbuild/protobuf/wkt"
import { Schema } from "effect"

/** Milliseconds since 1970, as `Clock` gives them. The fraction carries the microseconds that Postgres stores. */
export const Millis = Schema.Number

/** The year 2200. Up to here a double holds every microsecond. */
const latestMillis = Date.UTC(2200, 0)

/** Whether a time can be that of a real action. */
export const isPlausibleTime = (millis: number): boolean => millis >= 0 && millis <= latestMillis

/** The seconds of Go's zero `time.Time`, which Go callers send for a time that they do not know. */
const goZeroSeconds = -62135596800n

/** A timestamp's time, or nothing if it is absent or a zero value. */
export const millisOf = (timestamp: Timestamp | undefined): number | undefined =>
  timestamp === undefined || timestamp.seconds === goZeroSeconds || (timestamp.seconds === 0n && timestamp.nanos === 0)
    ? undefined
    : Number(timestamp.seconds) * 1000 + Math.round(timestamp.nanos / 1000) / 1000

/** The timestamp of a time, to the microsecond. */
export function timestampOf(millis: number): Timestamp
export function timestampOf(millis: number | undefined): Timestamp | undefined
export function timestampOf(millis: number | undefined): Timestamp | undefined {
  if (millis === undefined) return undefined
  const micros = Math.round(millis * 1000)
  const seconds = Math.floor(micros / 1e6)
  return { $typeName: "google.protobuf.Timestamp", seconds: BigInt(seconds), nanos: (micros - seconds * 1e6) * 1000 }
}
