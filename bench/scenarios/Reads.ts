/** Every unary read, on a table of a million actions with a run of 50,000. */
import { fromBinary, type MessageInitShape } from "@bufbuild/protobuf"
import { PgClient } from "@effect/sql-pg"
import { Array as Arr, Effect, Redacted } from "effect"
import { actionIdentifier, runIdentifier } from "../../src/domain/Identifiers.js"
import {
  Filter_Function,
  type ListRequestSchema,
  Sort_Direction
} from "../../src/domain/idl/flyteidl2/common/list_pb.js"
import { RunService } from "../../src/domain/idl/flyteidl2/workflow/run_service_pb.js"
import { query } from "../../test/support/servers/Postgres.js"
import { call, caller, latencies } from "../load/Unary.js"
import { largeRun, load } from "../reads/Dataset.js"
import { expectCount, freshDatabase, type Lab, type Scenario, startService } from "../Scenario.js"
import { quantile } from "../Usage.js"

const { getActionDataURIs, getActionDetails, getRunDetails, listActions, listRuns } = RunService.method
type ListRequest = Omit<MessageInitShape<typeof ListRequestSchema>, "$typeName">

const pageSize = 50
const newestFirst = { sortByFields: [{ key: "created_at", direction: Sort_Direction.DESCENDING }] }
const equal = (field: string, value: string) => ({ field, function: Filter_Function.EQUAL, values: [value] })

const runs = (request: ListRequest) =>
  call(listRuns, {
    request,
    scopeBy: { case: "projectId", value: { name: largeRun.project, domain: largeRun.domain } }
  })
const actions = (request: ListRequest) => call(listActions, { request, runId: runIdentifier(largeRun) })

/** The two replies have the same fields: a list, and then a token. */
const pageOf = (url: string, request: Buffer) =>
  Effect.tryPromise(async () => {
    const { close, send } = await caller(url)
    const reply = await send(request).finally(close)
    return request.includes("ListRuns") ? fromBinary(listRuns.output, reply) : fromBinary(listActions.output, reply)
  })

/** The request for the page after this many rows, reached as a client would reach it. */
const deep = (url: string, list: typeof runs, rows: number) =>
  Effect.gen(function* () {
    let token = ""
    for (let read = 0; read < rows; read += 200)
      ({ token } = yield* pageOf(url, list({ ...newestFirst, limit: 200, token })))
    return list({ ...newestFirst, limit: pageSize, token })
  })

const prepareService = (lab: Lab, subject: "recorder" | "flyte") =>
  Effect.gen(function* () {
    const database = yield* freshDatabase(lab)
    const { url } = yield* startService(lab, subject, database)
    const size = { actions: lab.sized(1_000_000), inLargeRun: lab.sized(50_000) }
    yield* Effect.flatMap(PgClient.PgClient, (sql) => load(sql, size)).pipe(
      Effect.provide(PgClient.layer({ url: Redacted.make(database) }))
    )
    yield* query(database, "checkpoint")

    const lists = [
      { name: "ListRuns: first page", target: 2, request: runs({ limit: pageSize }) },
      { name: "ListRuns: first page, newest first", target: 2, request: runs({ ...newestFirst, limit: pageSize }) },
      {
        name: "ListRuns: filtered by phase",
        target: 2,
        request: runs({ ...newestFirst, limit: pageSize, filters: [equal("phase", "6")] })
      },
      {
        name: "ListRuns: filtered by task",
        target: 2,
        request: runs({ ...newestFirst, limit: pageSize, filters: [equal("task_name", "example.task7")] })
      },
      { name: "ListRuns: deep page", target: 10, request: yield* deep(url, runs, lab.sized(20_000)) },
      { name: "ListActions: first page", target: 2, request: actions({ limit: pageSize }) },
      { name: "ListActions: deep page", target: 2, request: yield* deep(url, actions, lab.sized(40_000)) },
      ...(subject === "flyte"
        ? []
        : [
            {
              name: "ListRuns: filtered by label",
              request: runs({ limit: pageSize, filters: [equal("labels.team", "07")] })
            }
          ])
    ]
    for (const { name, request } of lists) {
      const page = yield* pageOf(url, request)
      yield* expectCount(name, ("runs" in page ? page.runs : page.actions).length, pageSize)
    }
    const actionId = actionIdentifier({ ...largeRun, name: "a101" })
    const gets = [
      { name: "GetActionDetails", target: 2, request: call(getActionDetails, { actionId }) },
      { name: "GetRunDetails", target: 2, request: call(getRunDetails, { runId: runIdentifier(largeRun) }) },
      ...(subject === "flyte" ? [] : [{ name: "GetActionDataURIs", request: call(getActionDataURIs, { actionId }) }])
    ]

    /** The median of 200 calls after as many to warm up, or of 5 if they are slow. */
    const time = (request: Buffer) =>
      Effect.tryPromise(async () => {
        const count = quantile(await latencies(url, Arr.replicate(request, 3)), 0.5) > 20 ? 5 : 200
        return quantile((await latencies(url, Arr.replicate(request, count * 2))).slice(count), 0.5)
      })
    return Effect.forEach([...lists, ...gets], ({ request, ...figure }) =>
      Effect.map(time(request), (value) => ({ ...figure, unit: "ms", value }))
    )
  })

export const reads: ReadonlyArray<Scenario> = [
  {
    name: "reads",
    prepare: (lab) =>
      Effect.all({
        recorder: prepareService(lab, "recorder"),
        flyte: lab.peer === undefined ? Effect.succeed(undefined) : prepareService(lab, "flyte")
      })
  }
]
