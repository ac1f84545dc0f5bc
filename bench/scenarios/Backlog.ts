/** Finished TaskActions that are in the cluster when the service starts. */
import { Effect } from "effect"
import { Agent, get } from "node:https"
import { buffer } from "node:stream/consumers"
import pg from "pg"
import { taskActionsPath } from "../../test/support/servers/KubeClient.js"
import { eventually } from "../../test/support/servers/Process.js"
import * as Cluster from "../load/Cluster.js"
import {
  countRows,
  expectCount,
  freshDatabase,
  type Lab,
  rate,
  type Scenario,
  startClock,
  startService
} from "../Scenario.js"
import { type Shape, shapes, taskActions } from "../Workload.js"

const unit = "actions/s"

/** Lists the namespace in pages of 500 and only parses them. */
const bareList = async ({ api: { coordinates } }: Lab) => {
  const agent = new Agent({ keepAlive: true, ca: coordinates.certificate })
  const headers = { authorization: `Bearer ${coordinates.token}` }
  let token: string | undefined = ""
  do {
    const url = `https://127.0.0.1:${coordinates.port}${taskActionsPath(Cluster.namespace)}?limit=500&continue=${token}`
    const body = await new Promise<Buffer>((resolve, reject) =>
      get(url, { agent, headers }, (response) => resolve(buffer(response))).on("error", reject)
    )
    token = (JSON.parse(body.toString()) as { metadata: { continue?: string } }).metadata.continue
  } while (token)
  agent.destroy()
}

/** Waits until this many rows have finished. Counting costs the database time, so it is done less often while far off. */
export const untilFinished = (connectionString: string, count: number) =>
  Effect.gen(function* () {
    const client = yield* Effect.acquireRelease(
      Effect.promise(() => new pg.Client(connectionString).connect()),
      (client) => Effect.promise(() => client.end())
    )
    const started = performance.now()
    for (let found = 0; found < count;) {
      const elapsed = performance.now() - started
      yield* Effect.sleep(Math.max(10, Math.min(500, found === 0 ? 100 : ((count - found) / found) * elapsed * 0.4)))
      const { rows } = yield* Effect.tryPromise(() =>
        client.query<{ count: number }>("select count(*)::int from actions where phase = 5")
      )
      found = rows[0]?.count ?? 0
    }
  }).pipe(Effect.scoped, Effect.timeout("10 minutes"))

const scenario = (key: string, title: string, size: number, shape: Shape, receipts: boolean): Scenario => ({
  name: key,
  prepare: (lab) =>
    Effect.gen(function* () {
      const count = lab.sized(size)
      const name = `Backlog of ${count.toLocaleString("en-US")}, ${title}`
      const nth = taskActions(shape)
      // The first list after a start of the API server is slower than the rest.
      const fill = Effect.zipRight(
        Cluster.fill(lab, count, (index) => nth(index, "SUCCEEDED")),
        Effect.tryPromise(() => bareList(lab))
      )
      const filled = receipts ? fill : yield* Effect.once(fill)
      yield* Cluster.emptyAfterwards(lab)

      const measure = (subject: "recorder" | "flyte") =>
        Effect.gen(function* () {
          yield* filled
          const database = yield* freshDatabase(lab)
          const stopClock = yield* startClock(lab)
          const flags = receipts ? ["--receipt", "own"] : []
          const { pid } = yield* startService(lab, subject, database, { namespace: Cluster.namespace, flags })
          yield* untilFinished(database, count)
          const measured = stopClock(count, pid)
          const whole = countRows(
            database,
            "actions where phase = 5 and task_name like 'pipeline.%' and ended_at is not null"
          )
          yield* eventually(
            Effect.flatMap(whole, (found) => expectCount("whole rows", found, count)),
            "5 seconds"
          )
          return [{ name, unit, target: receipts ? 10 : { shareOfLimit: 0.5 }, ...measured }]
        })

      const limit = Effect.map(
        rate(lab, process.pid, () => bareList(lab).then(() => count)),
        ({ value }) => [{ name, unit, value }]
      )
      return receipts
        ? { recorder: measure("recorder"), flyte: measure("flyte") }
        : { recorder: measure("recorder"), limit }
    })
})

export const backlogs: ReadonlyArray<Scenario> = [
  scenario("backlog", "receipts on", 20_000, shapes.usual, true),
  scenario("backlog-quiet", "receipts off", 20_000, shapes.usual, false),
  scenario("backlog-10x", "receipts off", 200_000, shapes.usual, false),
  scenario("backlog-large", "receipts off: one run, 20 KB specs", 5_000, shapes["one run, 20 KB specs"], false),
  scenario(
    "backlog-distinct",
    "receipts off: runs of one, every spec new",
    20_000,
    shapes["runs of one, every spec new"],
    false
  )
]
