import { RpcClient } from "@effect/rpc"
import { RpcClientError } from "@effect/rpc/RpcClientError"
import { Cause, Effect, Layer, Option, type Scope, Stream } from "effect"
import { Unavailable } from "../../domain/Errors.js"
import { RunService } from "../../services/RunService.js"
import * as ClientProtocol from "./ClientProtocol.js"
import { RecorderRpcs } from "./RecorderRpcs.js"
import { failedUnexpectedly, type Options } from "./Transport.js"

export type { Options }

/** The library dies on an answer that its schema refuses, as one from a newer server may be. */
const typed = <E>(cause: Cause.Cause<E | RpcClientError>): Cause.Cause<E | Unavailable> =>
  Option.match(Cause.dieOption(cause), {
    onSome: (defect) => Cause.fail(new Unavailable({ message: failedUnexpectedly(defect).message })),
    onNone: () =>
      Cause.map(cause, (error) =>
        error instanceof RpcClientError ? new Unavailable({ message: error.message }) : error
      )
  })

/** A `RunService` that calls a recorder's `/rpc`. It connects at the first call, and never retries. */
export const make = (options: Options): Effect.Effect<RunService["Type"], never, Scope.Scope> =>
  Effect.gen(function* () {
    const client = yield* RpcClient.make(RecorderRpcs, { disableTracing: true }).pipe(
      Effect.provideServiceEffect(RpcClient.Protocol, ClientProtocol.make(options))
    )
    const unary = <A, E>(call: () => Effect.Effect<A, E | RpcClientError>) =>
      Effect.mapErrorCause(Effect.suspend(call), typed<E>)

    return RunService.of({
      record: (record) => unary(() => client.record(record)),
      update: (update) => unary(() => client.update(update)),
      recordEvents: (events) => unary(() => client.recordEvents({ events })),
      check: (ids) =>
        Effect.map(
          unary(() => client.check({ ids })),
          (states) => states.map((state) => state ?? undefined)
        ),
      listOpen: (source, after) => unary(() => client.listOpen({ source, after })),
      get: (id) => unary(() => client.get(id)),
      getRun: (id) => unary(() => client.getRun(id)),
      list: (query) => unary(() => client.list(query)),
      watch: (id) => Stream.mapErrorCause(client.watch(id, { streamBufferSize: 1 }), typed)
    })
  })

/** `RunService` over @effect/rpc. Errors arrive with their types; a lost connection or a deadline is `Unavailable`. */
export const layer = (options: Options): Layer.Layer<RunService> => Layer.scoped(RunService, make(options))
