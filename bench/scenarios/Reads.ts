/** Every unary read, on a table of a million actions with a run of 50,000. */
import { fromBinary, type MessageInitShape } from "@bufbuild/protobuf"
import { PgClient } from "@effect/sql-pg"
import { Effect, Redacted } from "effect"
import { actionIdentifier, runIdentifier } from "../../src/domain/Identifiers.js"
import {
  Filter_Function,
  type ListRequestSchema,
  Sort_Direction
} from "../../src/domain/idl/flyteidl2/common/list_pb.js"
import { InternalRunService } from "../../src/domain/idl/flyteidl2/workflow/internal_run_service_pb.js"
import { RunService } from "../../src/domain/idl/flyteidl2/workflow/run_service_pb.js"
import { timestampOf } from "../../src/domain/Time.js"
import { query } from "../../test/support/servers/Postgres.js"
import { bareDatabase, statementServer } from "../load/Limits.js"
import { envelope } from "../load/Streams.js"
import { call, caller, latencies, pathOf, post } from "../load/Unary.js"
import { largeRun, load } from "../reads/Dataset.js"
import { expectCount, freshDatabase, type Lab, type Scenario, startService } from "../Scenario.js"
import { quantile } from "../Usage.js"
import { nthEvent } from "./Events.js"

const { getActionDataURIs, getActionDetails, getActionLogContext, getRunDetails, listActions, listRuns, watchGroups } =
  RunService.method
type ListRequest = Omit<MessageInitShape<typeof ListRequestSchema>, "$typeName">

const pageSize = 50
const newestFirst = { sortByFields: [{ key: "created_at", direction: Sort_Direction.DESCENDING }] }
const equal = (field: string, value: string) => ({ field, function: Filter_Function.EQUAL, values: [value] })

const project = { case: "projectId", value: { name: largeRun.project, domain: largeRun.domain } } as const
const runs = (request: ListRequest) => call(listRuns, { request, scopeBy: project })
const actions = (request: ListRequest) => call(listActions, { request, runId: runIdentifier(largeRun) })

const ask = (url: string, request: Buffer) =>
  Effect.tryPromise(async () => {
    const { close, send } = await caller(url)
    return send(request).finally(close)
  })

/** The request for this long, and at least five times. */
function* repeated(request: Buffer, millis: number) {
  for (let count = 0, end = performance.now() + millis; count < 5 || performance.now() < end; count++) yield request
}

/** The median over half a second, after a second to warm up. */
const time = (url: string, request: Buffer) =>
  Effect.tryPromise(async () => {
    await latencies(url, repeated(request, 1_000))
    return quantile(await latencies(url, repeated(request, 500)), 0.5)
  })

/** The two replies have the same fields: a list, and then a token. */
const pageOf = (url: string, request: Buffer) =>
  Effect.map(ask(url, request), (reply) =>
    request.includes("ListRuns") ? fromBinary(listRuns.output, reply) : fromBinary(listActions.output, reply)
  )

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
    const actionId = actionIdentifier({ ...largeRun, name: "a102" })
    const event = { ...nthEvent(3), id: actionId }
    yield* ask(url, call(InternalRunService.method.recordActionEvents, { events: [event] }))
    const groups = post(
      pathOf(watchGroups),
      "application/connect+proto",
      envelope(watchGroups, { scopeBy: project, endDate: timestampOf(Date.UTC(2100, 0)) })
    )
    // Flyte looks for the task's name in the spec, which here has none, and falls back to the root's.
    const group = subject === "flyte" ? "a0" : "example.task7"
    // What a right reply holds.
    const gets = [
      { name: "GetActionDetails", holds: "a102", request: call(getActionDetails, { actionId }) },
      { name: "GetRunDetails", holds: "large", request: call(getRunDetails, { runId: runIdentifier(largeRun) }) },
      { name: "GetActionLogContext", holds: "primary", request: call(getActionLogContext, { actionId, attempt: 1 }) },
      { name: "GetActionDataURIs", holds: "outputs.pb", request: call(getActionDataURIs, { actionId }) },
      { name: "WatchGroups: first answer", holds: group, request: groups }
    ].map((get) => ({ ...get, target: 2 }))
    for (const { holds, name, request } of gets) {
      yield* expectCount(`right replies to ${name}`, Number((yield* ask(url, request)).includes(holds)), 1)
    }

    return Effect.forEach([...lists, ...gets], ({ request, ...figure }) =>
      Effect.map(time(url, request), (value) => ({ ...figure, unit: "ms", value }))
    )
  })

/** The gets by key, from a server that only selects a row. */
const prepareLimit = (lab: Lab) =>
  Effect.gen(function* () {
    const database = yield* bareDatabase(lab)
    yield* query(database, "insert into actions (project, domain, run_name, name) values ('p', 'd', 'r', 'a0')")
    const select = `select phase, detailed_info, $1::int from actions
      where (project, domain, run_name, name) = ('p', 'd', 'r', 'a0')`
    const { url } = yield* statementServer(database, { [pathOf(getActionDetails)]: select })
    return Effect.map(time(url, call(getActionDetails, {})), (value) =>
      [getActionDetails, getRunDetails, getActionLogContext, getActionDataURIs].map(({ name }) => ({
        name,
        unit: "ms",
        value
      }))
    )
  })

export const reads: ReadonlyArray<Scenario> = [
  {
    name: "reads",
    prepare: (lab) =>
      Effect.all({
        recorder: prepareService(lab, "recorder"),
        flyte: lab.peer === undefined ? Effect.succeed(undefined) : prepareService(lab, "flyte"),
        limit: prepareLimit(lab)
      })
  }
]
