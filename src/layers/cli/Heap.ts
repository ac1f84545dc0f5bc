import { Effect } from "effect"
import { setFlagsFromString } from "node:v8"

/** V8 lets garbage grow to several times the live data, which would double the memory that a large cluster takes. */
export const collectSooner: Effect.Effect<void> = Effect.sync(() => setFlagsFromString("--heap-growing-percent=20"))
