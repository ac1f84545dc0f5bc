import { Effect } from "effect"
import { once } from "node:events"
import { createServer, type ServerResponse } from "node:http"
import { join } from "node:path"
import type { TaskActionObject, TaskActionPhase } from "../../src/layers/memory/TaskActionBuilder.js"
import * as Process from "../../test/support/servers/Process.js"

type Nth = (index: number, phase: TaskActionPhase) => TaskActionObject

/**
 * A stand-in for an API server, since the real one would need an hour for a million lives. It holds `live` running
 * TaskActions; its watch, as fast as it is read, finishes and deletes the oldest and adds a new one, `passing` times.
 */
export const start = (nth: Nth, live: number, passing: number) =>
  Effect.gen(function* () {
    const json = (index: number, phase: TaskActionPhase, version: number) => {
      const object = nth(index, phase)
      return JSON.stringify({
        ...object,
        metadata: { ...object.metadata, uid: `uid-${index}`, resourceVersion: `${version}` }
      })
    }
    const step = (index: number) =>
      `{"type":"ADDED","object":${json(live + index, "RUNNING", index * 2 + 1)}}\n` +
      `{"type":"DELETED","object":${json(index, "SUCCEEDED", index * 2 + 2)}}\n`
    const churning = Effect.unsafeMakeLatch(false)

    const list = (from: number, response: ServerResponse) => {
      const to = Math.min(live, from + 500)
      const items = Array.from({ length: to - from }, (_, index) => json(from + index, "RUNNING", 0))
      response.end(`{"metadata":{"resourceVersion":"0","continue":"${to < live ? to : ""}"},"items":[${items.join()}]}`)
    }
    const watch = async (version: number, response: ServerResponse) => {
      const deadline = setTimeout(() => response.end(), 10_000)
      response.on("close", () => clearTimeout(deadline)).flushHeaders()
      await Effect.runPromise(churning.await)
      for (let index = version >> 1; index < passing && !response.writableEnded && !response.closed; index++) {
        if (!response.write(step(index))) await once(response, "drain")
      }
    }

    const server = createServer((request, response) => {
      const { pathname, searchParams } = new URL(request.url ?? "", "http://localhost")
      if (!pathname.endsWith("taskactions")) response.end('{"kind":"Namespace","metadata":{"uid":"stand-in"}}')
      else if (searchParams.has("watch"))
        watch(Number(searchParams.get("resourceVersion")), response).catch(() => response.destroy())
      else list(Number(searchParams.get("continue")), response)
    })
    const port = yield* Process.freePort
    yield* Effect.acquireRelease(
      Process.attempt("listen", () => once(server.listen(port, Process.LOOPBACK), "listening")),
      () => Effect.sync(() => server.close().closeAllConnections())
    )
    const config = {
      clusters: [{ name: "stand-in", cluster: { server: `http://${Process.LOOPBACK}:${port}` } }],
      users: [{ name: "stand-in", user: {} }],
      contexts: [{ name: "stand-in", context: { cluster: "stand-in", user: "stand-in" } }],
      "current-context": "stand-in"
    }
    const kubeconfig = yield* Process.writeFile(
      join(yield* Process.temporaryDirectory("stand-in"), "config"),
      JSON.stringify(config)
    )
    return { kubeconfig, churn: churning.open }
  })
