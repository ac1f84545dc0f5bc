import { ConnectError, createClient } from "@connectrpc/connect"
import { createConnectTransport } from "@connectrpc/connect-node"
import { Effect, Schedule, Stream } from "effect"
import { actionIdentifier, runIdentifier } from "../../src/domain/Identifiers.js"
import { InternalRunService } from "../../src/domain/idl/flyteidl2/workflow/internal_run_service_pb.js"
import { RunService } from "../../src/domain/idl/flyteidl2/workflow/run_service_pb.js"
import { phaseNumber } from "../../src/domain/Phase.js"
import { recordRequest, updateRequest } from "../../src/layers/connect/WriteMessages.js"
import { actionEvent, actionId, taskRecord } from "../support/Records.js"
import type { ActionPlan, RunPlan } from "./Plan.js"
import type { Replica } from "./World.js"

const writeTimeoutMs = 8_000

const transport = ({ url }: Replica) => createConnectTransport({ baseUrl: url, httpVersion: "1.1" })

/** The runs of the caller's actions, by the write that was acknowledged. */
export interface Acknowledged {
  readonly records: Array<string>
  readonly updates: Array<string>
  readonly events: Array<string>
}

/** Writes over Connect for ever. It repeats nothing, so nothing can make good a write that was acknowledged and lost. */
export const keepWriting = (replica: Replica, acknowledged: Acknowledged) => {
  const client = createClient(InternalRunService, transport(replica))
  let count = 0
  return Effect.gen(function* () {
    const id = actionId("a0", `caller${replica.port}n${count++}`)
    const write = (list: Array<string>, send) =>
      Effect.tryPromise<{ status?: { code: number } }>((signal) => send({ signal, timeoutMs: writeTimeoutMs })).pipe(
        Effect.filterOrFail(({ status }) => status?.code === 0),
        Effect.tap(() => list.push(id.run))
      )
    const update = updateRequest({ id, status: { phase: "SUCCEEDED" } })
    yield* write(acknowledged.records, (call) => client.recordAction(recordRequest(taskRecord(id)), call))
    yield* write(acknowledged.updates, (call) => client.updateActionStatus(update, call))
    yield* write(acknowledged.events, (call) =>
      client.recordActionEvents({ events: [actionEvent(id, "SUCCEEDED")] }, call)
    )
  }).pipe(Effect.ignore, Effect.repeat(Schedule.spaced("100 millis")))
}

const finalPhase = ({ steps }: ActionPlan) => phaseNumber(steps[steps.length - 1].phase)

/** Like any client it opens the stream again after an error, but not after a silence or a clean end. */
const follow = <A>(open: (signal: AbortSignal) => AsyncIterable<A>, isFinal: (message: A) => boolean) =>
  Effect.acquireRelease(
    Effect.sync(() => new AbortController()),
    (controller) => Effect.sync(() => controller.abort())
  ).pipe(
    Effect.flatMap(({ signal }) => Stream.runHead(Stream.filter(iterate(open(signal)), isFinal))),
    Effect.scoped,
    Effect.retry(Schedule.spaced("300 millis")),
    Effect.map(({ _tag }) => _tag === "Some")
  )

const iterate = <A>(messages: AsyncIterable<A>) => Stream.fromAsyncIterable(messages, ConnectError.from)

/** A WatchActionDetails of the root and a WatchActions of the run. Each says whether it reached the planned end. */
export const streamsOf = (replica: Replica, { children, root, run }: RunPlan) => {
  const client = createClient(RunService, transport(replica))
  const id = actionId("a0", run)
  const awaited = new Map([root, ...children].map((action) => [action.name, finalPhase(action)]))
  // An aborted action may be one that no watcher could see.
  for (const [name, phase] of awaited) if (phase === phaseNumber("ABORTED")) awaited.delete(name)
  return {
    [`WatchActionDetails of ${run}`]: follow(
      (signal) => client.watchActionDetails({ actionId: actionIdentifier(id) }, { signal }),
      ({ details }) => details?.status?.phase === finalPhase(root)
    ),
    [`WatchActions of ${run}`]: follow(
      (signal) => client.watchActions({ runId: runIdentifier(id) }, { signal }),
      ({ enrichedActions }) => {
        for (const { action } of enrichedActions) {
          const name = action?.id?.name ?? ""
          if (awaited.get(name) === action?.status?.phase) awaited.delete(name)
        }
        return awaited.size === 0
      }
    )
  }
}
