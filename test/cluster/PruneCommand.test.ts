import { describe, expect, it } from "@effect/vitest"
import { Effect } from "effect"
import * as Recorder from "../support/Recorder.js"
import { query } from "../support/servers/Postgres.js"
import { freshDatabase } from "../support/servers/Shared.js"

describe("the prune command", () => {
  it.scopedLive("only counts until --yes is given, and refuses a database that is not Flyte's", () =>
    Effect.gen(function* () {
      const url = yield* freshDatabase
      const prune = (...args) => Recorder.run(["prune", "--database-url", url, ...args])
      expect(yield* prune("--yes")).toEqual({ code: 2, output: expect.stringContaining("--older-than") })
      expect(yield* prune("--older-than", "90d", "--yes")).toEqual({
        code: 2,
        output: expect.stringContaining("table actions is missing")
      })
      yield* Recorder.run(["migrate", "--database-url", url])
      yield* query(
        url,
        `insert into actions (project, domain, run_name, name, phase, ended_at)
         select 'p', 'd', days, 'a0', 5, now() - days * interval '1 day' from unnest('{89,91}'::int[]) days`
      )
      expect((yield* prune("--older-than", "90d")).output).toMatch(/^Would delete 1 run .*\n.*--yes/)
      const { output } = yield* prune("--older-than", "90d", "--yes", "--json")
      expect(JSON.parse(output)).toMatchObject({ dryRun: false, runs: 1, actions: 1 })
      expect(yield* query(url, "select run_name from actions")).toEqual([{ run_name: "89" }])
    })
  )
})
