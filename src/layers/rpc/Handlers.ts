import { type Headers, HttpTraceContext } from "@effect/platform"
import { Cause, Effect, Option, Stream } from "effect"
import { RecordRejected, StatusCode, VerificationFailed } from "../../domain/Errors.js"
import { internalError } from "../../services/Defect.js"
import { RunService } from "../../services/RunService.js"
import { RecorderRpcs, type RpcName } from "./RecorderRpcs.js"

const rejected = () => new RecordRejected({ code: StatusCode.Internal, message: internalError })
const unverified = () => new VerificationFailed({ message: internalError })

/** A defect stays in the log. */
const conceal = <E>(name: RpcName, defect: unknown, error: () => E) =>
  Effect.zipRight(Effect.logError(`The ${name} call failed`, Cause.die(defect)), Effect.failSync(error))

/** A call has a span only if its caller sent a trace. */
const handler =
  <Payload, A, E, Internal>(name: RpcName, run: (payload: Payload) => Effect.Effect<A, E>, error: () => Internal) =>
  (payload: Payload, { headers }: { readonly headers: Headers.Headers }) => {
    const call = Effect.catchAllDefect(
      Effect.suspend(() => run(payload)),
      (defect) => conceal(name, defect, error)
    )
    return Option.match(HttpTraceContext.w3c(headers), {
      onNone: () => call,
      onSome: (parent) => Effect.withSpan(call, `RecorderRpcs.${name}`, { kind: "server", parent })
    })
  }

/** The group's handlers, over `RunService`. They check no token: the `/rpc` route does. */
export const layer = RecorderRpcs.toLayer(
  Effect.map(RunService, (runs) =>
    RecorderRpcs.of({
      record: handler("record", runs.record, rejected),
      update: handler("update", runs.update, unverified),
      recordEvents: handler("recordEvents", ({ events }) => runs.recordEvents(events), rejected),
      check: handler(
        "check",
        ({ ids }) => Effect.map(runs.check(ids), (states) => states.map((state) => state ?? null)),
        unverified
      ),
      listOpen: handler("listOpen", ({ source, after }) => runs.listOpen(source, after), unverified),
      get: handler("get", runs.get, unverified),
      getRun: handler("getRun", runs.getRun, unverified),
      list: handler("list", runs.list, unverified),
      watch: (id) =>
        Stream.catchAllCause(runs.watch(id), (cause) =>
          Effect.catchAllDefect(Effect.failCause(cause), (defect) => conceal("watch", defect, unverified))
        )
    })
  )
)
