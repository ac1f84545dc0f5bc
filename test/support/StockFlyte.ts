import { create } from "@bufbuild/protobuf"
import { Code, ConnectError } from "@connectrpc/connect"
import { connectNodeAdapter } from "@connectrpc/connect-node"
import { Effect } from "effect"
import { actionKey } from "../../src/domain/ActionId.js"
import { actionIdOf } from "../../src/domain/Identifiers.js"
import { InternalRunService } from "../../src/domain/idl/flyteidl2/workflow/internal_run_service_pb.js"
import { ActionDetailsSchema } from "../../src/domain/idl/flyteidl2/workflow/run_definition_pb.js"
import { RunService } from "../../src/domain/idl/flyteidl2/workflow/run_service_pb.js"
import { listen } from "../layers/connect/Listen.js"

const [QUEUED, FAILED, ABORTED, TIMED_OUT, PAUSED] = [1, 6, 7, 8, 9]
const terminal = [5, FAILED, ABORTED, TIMED_OUT, 10]

const missingRow = "action not found: action not found"
const failedRead = "action not found: failed to get action: connection refused"

/** Flyte compares phase numbers and ignores attempts. */
const accepts = (stored: number, asked: number) =>
  stored <= asked || stored === FAILED || stored === TIMED_OUT || (stored === PAUSED && terminal.includes(asked))

/** Each attempt shows its first terminal event, or else its last event. */
const attemptsOf = (events) =>
  [...new Set<number>(events.map((event) => event.attempt))]
    .sort((a, b) => a - b)
    .map((attempt) => {
      const own = events.filter((event) => event.attempt === attempt)
      const { errorInfo, phase } = own.find((event) => terminal.includes(event.phase)) ?? own.at(-1)
      return { attempt, phase, errorInfo }
    })

const resultOf = (row, attempts) => {
  const last = attempts.at(-1)
  if (row.phase === ABORTED) return { case: "abortInfo", value: { reason: row.abortReason } } as const
  return row.phase === FAILED && last?.attempt === row.attempts && last.errorInfo
    ? ({ case: "errorInfo", value: last.errorInfo } as const)
    : undefined
}

/**
 * A STAND-IN for Flyte's own run service, not Flyte. It has the behaviours that a client must work around: it ignores
 * the recorder's fields, answers OK to updates that it refuses or that match no row, overwrites attempts and cache
 * status with zeros, reopens failed rows, and calls every failed read `not_found`.
 */
export const start = Effect.gen(function* () {
  const rows = new Map<string, { phase: number; attempts: number; cacheStatus: number; abortReason?: string }>()
  const ids = new Map()
  const events = []
  const faults = { readsFail: false, lostSpecs: new Set<string>(), beforeUpdate: async (_request) => {} }
  const keyOf = (id) => actionKey(actionIdOf(id))

  const handler = connectNodeAdapter({
    routes: (router) => {
      router.service(InternalRunService, {
        recordAction: ({ actionId }) => {
          ids.set(keyOf(actionId), actionId)
          if (!rows.has(keyOf(actionId))) rows.set(keyOf(actionId), { phase: QUEUED, attempts: 1, cacheStatus: 0 })
          return { actionId, status: {} }
        },
        updateActionStatus: async (request) => {
          await faults.beforeUpdate(request)
          const row = rows.get(keyOf(request.actionId))
          const { attempts = 0, cacheStatus = 0, phase = 0 } = request.status ?? {}
          if (row && accepts(row.phase, phase)) Object.assign(row, { phase, attempts, cacheStatus })
          return { actionId: request.actionId, status: {} }
        },
        recordActionEvents: (request) => {
          events.push(...request.events)
          return { status: {} }
        }
      })
      router.service(RunService, {
        // Only the watch's first read is stood in for, and only when it fails.
        watchActionDetails: () => {
          const cause = faults.readsFail ? failedRead : missingRow
          throw new ConnectError(`failed to get action details: not_found: ${cause}`, Code.NotFound)
        },
        listActions: ({ request, runId }) => {
          const [offset, limit] = [Number(request?.token), request?.limit || 50]
          const all = [...ids].flatMap(([key, id]) =>
            id.run.name === runId?.name && rows.has(key) ? [{ id, status: rows.get(key) }] : []
          )
          return {
            actions: all.slice(offset, offset + limit),
            token: all.length > offset + limit ? `${offset + limit}` : ""
          }
        },
        getActionDetails: ({ actionId }) => {
          if (faults.readsFail) throw new ConnectError(failedRead, Code.NotFound)
          const row = rows.get(keyOf(actionId))
          if (row === undefined) throw new ConnectError(missingRow, Code.NotFound)
          if (faults.lostSpecs.has(keyOf(actionId))) throw new ConnectError("task spec not found", Code.Unknown)
          const attempts = attemptsOf(events.filter((event) => keyOf(event.id) === keyOf(actionId)))
          return {
            details: create(ActionDetailsSchema, {
              id: actionId,
              status: { ...row },
              attempts,
              result: resultOf(row, attempts)
            })
          }
        }
      })
    }
  })
  return { ...(yield* listen(handler)), handler, rows, events, faults }
})
