import { expect, it } from "@effect/vitest"
import { Effect } from "effect"
import { limitCalls } from "../../../src/layers/http/CallLimit.js"
import * as Server from "../../../src/layers/http/Server.js"
import { eventually } from "../../support/servers/Process.js"
import { begin, send, socket } from "./Clients.js"

const route = (path, handle) => ({ matches: (asked) => asked === path, permission: "read" as const, handle })

it.scopedLive("calls past the limit are refused until others end, and watch streams do not count", () =>
  Effect.gen(function* () {
    let held = 0
    const routes = [
      route("/quick", (_, response) => response.end("served")),
      route("/held", () => held++),
      route("/stream", (_, response, call) => (call.keepOpen(), response.write("first")))
    ]
    const { port, url } = yield* Server.make({ port: 0, routes: limitCalls(routes, 2) })
    const quick = Effect.map(send("HTTP/2", `${url}/quick`), ({ text }) => text)
    const holdPipelined = (total: number) =>
      Effect.tap(socket(port, "GET /held HTTP/1.1\r\nhost: localhost\r\n\r\n".repeat(2)), () =>
        eventually(Effect.suspend(() => (held === total ? Effect.void : Effect.fail(held))))
      )
    yield* Effect.flatMap(begin("HTTP/2", `${url}/stream`), ({ head }) => head)

    for (const total of [2, 4]) {
      const holder = yield* holdPipelined(total)
      expect(yield* quick).toContain("2 calls are under way already")
      holder.destroy()
      yield* eventually(Effect.filterOrFail(quick, (text) => text === "served"))
    }
  })
)
