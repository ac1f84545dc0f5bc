import { Array as Arr, Effect } from "effect"
import { actionIdentifier } from "../../src/domain/Identifiers.js"
import { InternalRunService } from "../../src/domain/idl/flyteidl2/workflow/internal_run_service_pb.js"
import { timestampOf } from "../../src/domain/Time.js"
import { idleServer, postgresAlone } from "../load/Limits.js"
import { call } from "../load/Unary.js"
import { both, countRows, expectCount, freshDatabase, type Scenario, startService, timeJobs } from "../Scenario.js"

/** Four events for each action, as an executor sends them: with where the logs are, and a Kubernetes event. */
export const nthEvent = (index: number) => {
  const action = Math.floor(index / 4)
  const id = {
    project: "flytesnacks",
    domain: "development",
    run: `run${Math.floor(action / 100)}`,
    name: `n${action}`
  }
  const time = timestampOf(Date.UTC(2026, 0) + index)
  const podName = `${id.run}-${id.name}-0`
  return {
    id: actionIdentifier(id),
    attempt: 1,
    phase: [1, 3, 4, 5][index % 4],
    updatedTime: time,
    reportedTime: time,
    logContext: { primaryPodName: podName, pods: [{ namespace: "flyte", podName, primaryContainerName: "primary" }] },
    outputs: { outputUri: `s3://flyte-data/xy/${id.project}/${id.domain}/${id.run}/${id.name}/1/outputs.pb` },
    clusterEvents: [{ occurredAt: time, message: `Successfully assigned flyte/${podName} to node-7` }]
  }
}

/** Fails unless so many events are stored. */
export const expectEvents = (databaseUrl: string, count: number) =>
  Effect.flatMap(countRows(databaseUrl, "action_events"), (found) => expectCount("events", found, count))

const eventsInSql = `insert into action_events (project, domain, run_name, name, attempt, phase, version, info)
  select 'p', 'd', 'r' || n / 400, 'n' || n / 4, 1, n % 4, 0, convert_to(repeat('x', 280), 'UTF8')
  from generate_series($1::int, $2::int) n`

const scenario = (batchSize: number, callers: number, count: number): Scenario => ({
  name: `events-${batchSize}`,
  prepare: (lab) =>
    Effect.sync(() => {
      const figure = {
        name: `RecordActionEvents, batches of ${batchSize}, ${callers} callers`,
        unit: "events/s",
        target: 2
      }
      const jobs = Arr.makeBy(lab.sized(count / batchSize), (job) => [
        call(InternalRunService.method.recordActionEvents, {
          events: Arr.makeBy(batchSize, (index) => nthEvent(job * batchSize + index))
        })
      ])
      const time = (service: { pid: number; url: string }) => timeJobs(lab, service, callers, jobs, batchSize)
      return {
        ...both((subject) =>
          Effect.gen(function* () {
            const database = yield* freshDatabase(lab)
            const { done, measured } = yield* time(yield* startService(lab, subject, database))
            yield* expectEvents(database, done)
            return [{ ...figure, ...measured }]
          })
        ),
        limit:
          batchSize === 1
            ? Effect.map(Effect.flatMap(idleServer, time), ({ measured }) => [{ ...figure, ...measured }])
            : Effect.map(postgresAlone(lab, jobs.length * batchSize, batchSize, [eventsInSql]), (value) => [
                { ...figure, value }
              ])
      }
    })
})

export const events: ReadonlyArray<Scenario> = [scenario(1, 64, 80_000), scenario(400, 4, 640_000)]
