import { type Headers, HttpTraceContext } from "@effect/platform"
import { Effect, Option, Stream } from "effect"
import { RunService } from "../../services/RunService.js"
import { RecorderRpcs, type RpcName } from "./RecorderRpcs.js"

/** A call has a span only if its caller sent a trace. */
const handler =
  <Payload, A, E>(name: RpcName, run: (payload: Payload) => Effect.Effect<A, E>) =>
  (payload: Payload, { headers }: { readonly headers: Headers.Headers }) => {
    const call = Effect.suspend(() => run(payload))
    return Option.match(HttpTraceContext.w3c(headers), {
      onNone: () => call,
      onSome: (parent) => Effect.withSpan(call, `RecorderRpcs.${name}`, { kind: "server", parent })
    })
  }

/** The group's handlers, over `RunService`. They check no token and conceal no defect: the `/rpc` route does. */
export const layer = RecorderRpcs.toLayer(
  Effect.map(RunService, (runs) =>
    RecorderRpcs.of({
      record: handler("record", runs.record),
      update: handler("update", runs.update),
      recordEvents: handler("recordEvents", ({ events }) => runs.recordEvents(events)),
      check: handler("check", ({ ids }) =>
        Effect.map(runs.check(ids), (states) => states.map((state) => state ?? null))
      ),
      listOpen: handler("listOpen", ({ source, after }) => runs.listOpen(source, after)),
      get: handler("get", runs.get),
      getRun: handler("getRun", runs.getRun),
      list: handler("list", runs.list),
      watch: (id) => Stream.suspend(() => runs.watch(id))
    })
  )
)
