import { describe, expect, it } from "@effect/vitest"
import { Effect } from "effect"
import { eventually } from "../../support/servers/Process.js"
import { begin, recorder, send, versions } from "./Clients.js"

const largeBodyBytes = 1024 * 1024
const large = Buffer.alloc(largeBodyBytes * 0.75, " ")
const interfaces = [
  ["/flyteidl2.workflow.InternalRunService/RecordAction", "application/json"],
  ["/rpc", "application/ndjson"]
]

describe.each(versions)("over %s", (version) => {
  it.scopedLive.each(interfaces)("%s refuses a large body while others fill the budget", ([path, type]) =>
    Effect.gen(function* () {
      const url = (yield* recorder({ limits: { largeBodyBytes } })).url + path
      const undeclared = { "content-type": type }
      const declared = { ...undeclared, "content-length": large.length }
      const isRefused = (body, headers) =>
        Effect.map(send(version, url, { body, headers }), ({ text }) => text.includes("large requests of 1 MiB"))
      const until = (wanted) => eventually(Effect.filterOrFail(isRefused(large, declared), (is) => is === wanted))

      const holder = yield* begin(version, url, { headers: declared })
      yield* Effect.sleep("100 millis")
      yield* until(true)
      expect(yield* isRefused(large, undeclared)).toBe(true)
      expect(yield* isRefused("{}", undeclared)).toBe(false)
      holder.request.destroy()
      yield* until(false)
      expect(yield* isRefused(large, undeclared)).toBe(false)
    })
  )
})
