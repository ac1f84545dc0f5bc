import { createClient } from "@connectrpc/connect"
import { createConnectTransport } from "@connectrpc/connect-node"
import { expect, it } from "@effect/vitest"
import { Effect, Fiber, Layer, Stream } from "effect"
import { actionIdentifier, runIdentifier } from "../../../src/domain/Identifiers.js"
import { RunService as FlyteRunService } from "../../../src/domain/idl/flyteidl2/workflow/run_service_pb.js"
import { listRunsRequest, pageOf } from "../../../src/layers/connect/ListMessages.js"
import { runDetailsOf } from "../../../src/layers/connect/ReadMessages.js"
import { makeHandler } from "../../../src/layers/connect/Routes.js"
import * as MemoryRepository from "../../../src/layers/memory/MemoryRepository.js"
import * as LocalRunService from "../../../src/services/LocalRunService.js"
import { RunQueries } from "../../../src/services/RunQueries.js"
import { RunService } from "../../../src/services/RunService.js"
import { actionEvent, actionId, epoch, taskRecord } from "../../support/Records.js"
import { listen } from "./Listen.js"

const layer = Layer.provide(LocalRunService.layer, MemoryRepository.layer)
const id = actionId()
const first = async (replies) => {
  for await (const reply of replies) return reply
}

it.scopedLive("answers Flyte's client with what the service holds", () =>
  Effect.gen(function* () {
    const runs = yield* RunService
    const changed = yield* Effect.fork(Stream.runHead((yield* RunQueries).changes))
    yield* Effect.sleep(50)
    yield* runs.record(taskRecord(id, { labels: { team: "red" }, status: { phase: "SUCCEEDED", startedAt: epoch } }))
    expect(yield* Effect.flatten(Fiber.join(changed))).toMatchObject({ id, phase: "SUCCEEDED" })
    const rest = {
      outputs: { outputUri: "s3://out" },
      logContext: { primaryPodName: "pod" },
      clusterEvents: [{ message: "Pulled" }]
    }
    yield* runs.recordEvents([actionEvent(id, "SUCCEEDED", rest)])
    const { url } = yield* listen(yield* makeHandler)
    const client = createClient(FlyteRunService, createConnectTransport({ baseUrl: url, httpVersion: "1.1" }))
    const [details, page] = [yield* runs.getRun(id), yield* runs.list({ of: "runs" })]
    const [runId, action] = [runIdentifier(id), actionIdentifier(id)]
    yield* Effect.promise(async () => {
      expect(runDetailsOf((await client.getRunDetails({ runId })).details)).toEqual(details)
      expect(pageOf(await client.listRuns(listRunsRequest({ of: "runs" })))).toEqual(page)
      expect((await client.getActionDataURIs({ actionId: action })).outputsUri).toBe("s3://out")
      expect((await client.getActionLogContext({ actionId: action, attempt: 1 })).logContext.primaryPodName).toBe("pod")
      expect((await first(client.watchClusterEvents({ id: action, attempt: 1 }))).clusterEvents).toMatchObject([
        { message: "Pulled" }
      ])
      expect((await first(client.watchGroups({}))).taskGroups).toMatchObject([
        { taskName: "example.main", totalRuns: 1n }
      ])
      expect((await first(client.watchActions({ runId }))).enrichedActions).toMatchObject([{ meetsFilter: true }])
      expect((await first(client.watchRuns({}))).runs).toMatchObject([{ labels: { team: "red" } }])
      await expect(client.listActions({})).rejects.toThrow(/invalid_argument.*run.project/)
      await expect(client.abortRun({ runId })).rejects.toThrow(/unimplemented.*Flyte serves/)
    })
  }).pipe(Effect.provide(layer))
)
