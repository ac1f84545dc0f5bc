/** `npm run bench -- [--peer PATH] [--runs 3] [--scale 1] [--only NAME]... [--profile FOLDER]`. See docs/performance.md. */
import { NodeRuntime } from "@effect/platform-node"
import { Console, Effect } from "effect"
import { cpus } from "node:os"
import { parseArgs } from "node:util"
import { commandPath } from "../test/support/Recorder.js"
import * as ApiServer from "../test/support/servers/ApiServer.js"
import * as Postgres from "../test/support/servers/Postgres.js"
import { freshDatabase, type Lab, type Scenario } from "./Scenario.js"
import { backlogs } from "./scenarios/Backlog.js"
import { events } from "./scenarios/Events.js"
import { footprints } from "./scenarios/Footprint.js"
import { lives } from "./scenarios/Lives.js"
import { reads } from "./scenarios/Reads.js"
import { watches } from "./scenarios/Watches.js"
import { writeStreams } from "./scenarios/WriteStreams.js"
import { type Results, table } from "./Table.js"

const { values: flags } = parseArgs({
  options: {
    peer: { type: "string" },
    runs: { type: "string", default: "3" },
    scale: { type: "string", default: "1" },
    only: { type: "string", multiple: true },
    profile: { type: "string" }
  }
})

const all = [...lives, ...writeStreams, ...events, ...watches, ...reads, ...backlogs, ...footprints]
const chosen = all.filter(({ name }) => flags.only?.includes(name) ?? true)
if (chosen.length < (flags.only?.length ?? 0))
  throw new Error(`--only takes: ${all.map(({ name }) => name).join(", ")}`)

const results: Results = new Map()

/** The subjects take turns, so that a slow spell of the machine falls on all of them. */
const runScenario = (lab: Lab, scenario: Scenario) =>
  Effect.gen(function* () {
    const measures = yield* scenario.prepare(lab)
    for (let run = 1; run <= Number(flags.runs); run++) {
      for (const subject of ["recorder", "flyte", "limit"] as const) {
        const measure = measures[subject]
        if (measure === undefined || (subject === "flyte" && lab.peer === undefined)) continue
        for (const figure of yield* Effect.scoped(measure)) {
          const runs = results.get(figure.name) ?? {}
          results.set(figure.name, { ...runs, [subject]: [...(runs[subject] ?? []), figure] })
          yield* Console.error(
            `${scenario.name} ${run} ${subject}: ${figure.name}: ${figure.value.toFixed(2)} ${figure.unit}`
          )
        }
      }
    }
  }).pipe(Effect.scoped)

/** Postgres's first use of its buffers and log files is slow, and whoever was measured first would pay for it. */
const warm = (lab: Lab) =>
  Effect.flatMap(freshDatabase(lab), (url) =>
    Postgres.query(
      url,
      `create table filler (text text); insert into filler select repeat('x', 1000) from generate_series(1, ${lab.sized(900_000)})`
    )
  ).pipe(Effect.scoped)

const main = Effect.gen(function* () {
  commandPath()
  const lab: Lab = {
    postgres: yield* Postgres.start({ settings: { shared_buffers: "1GB", min_wal_size: "1GB", max_wal_size: "4GB" } }),
    api: yield* ApiServer.start(),
    peer: flags.peer,
    sized: (count) => Math.ceil(count * Number(flags.scale)),
    nodeArgs: flags.profile ? ["--cpu-prof", `--cpu-prof-dir=${flags.profile}`] : []
  }
  yield* warm(lab)
  const [server] = yield* Postgres.query(lab.postgres.url, "show server_version")
  const machine = `${cpus().length} × ${cpus()[0]?.model}, Node ${process.versions.node}, Postgres ${String(server?.server_version)}`
  yield* Effect.forEach(chosen, (scenario) => runScenario(lab, scenario)).pipe(
    Effect.ensuring(Effect.suspend(() => Console.log(`${table(results)}\n\n${machine}; ${flags.runs} runs each.`)))
  )
})

NodeRuntime.runMain(Effect.scoped(main))
