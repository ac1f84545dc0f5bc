import { expect, it } from "@effect/vitest"
import { Effect } from "effect"
import { join } from "node:path"
import { taskAction } from "../../src/layers/memory/TaskActionBuilder.js"
import * as Recorder from "../support/Recorder.js"
import { query } from "../support/servers/Postgres.js"
import * as Process from "../support/servers/Process.js"
import { freshDatabase, freshNamespace } from "../support/servers/Shared.js"

const phases = (url) => query(url, "select name, phase from actions order by name")

it.scopedLive("audit finds lost rows and orphans on real servers, and changes them only when told", () =>
  Effect.gen(function* () {
    const url = yield* freshDatabase
    const { kubeconfig, namespace, taskActions } = yield* freshNamespace
    const source = ["--namespace", namespace, "--kubeconfig", kubeconfig, "--settle", "10ms"]
    const audit = (...flags) => Recorder.run(["audit", "--database-url", url, ...source, ...flags])
    yield* taskActions.createAll([
      taskAction({ phase: "RUNNING" }),
      taskAction({ name: "b", parent: "a0", phase: "FAILED" })
    ])
    expect((yield* audit()).code).toBe(2)
    expect(yield* query(url, "select tablename from pg_tables where schemaname = 'public'")).toEqual([])

    yield* Recorder.run(["migrate", "--database-url", url])
    const found = yield* audit("--json")
    expect([found.code, JSON.parse(found.output).counts.missing, yield* phases(url)]).toEqual([1, 2, []])
    expect(yield* audit("--repair")).toEqual({ code: 0, output: expect.stringContaining("Repaired 2.") })
    expect(yield* audit()).toEqual({ code: 0, output: "Examined 2 TaskActions: no differences.\n" })

    yield* taskActions.deleteAll
    expect(yield* audit()).toEqual({ code: 1, output: expect.stringContaining("open row without TaskAction") })
    expect(yield* audit("--close-orphans", "1ms")).toEqual({ code: 2, output: expect.stringContaining("--repair") })
    expect((yield* audit("--repair", "--close-orphans", "1ms")).code).toBe(0)
    expect(yield* phases(url)).toEqual([
      { name: "a0", phase: 7 },
      { name: "b", phase: 6 }
    ])
  })
)

it.scopedLive("audit repairs from a dump on standard input, names its bad document, and exits 2", () =>
  Effect.gen(function* () {
    const url = yield* freshDatabase
    const text = `spec: [\n---\n${JSON.stringify(taskAction({ phase: "SUCCEEDED" }))}`
    const file = yield* Process.writeFile(join(yield* Process.temporaryDirectory("dump"), "dump.yaml"), text)
    const command = [
      process.execPath,
      Recorder.commandPath(),
      "audit",
      "--repair",
      "--file",
      "-",
      "--database-url",
      url
    ]
    const child = yield* Process.spawn({ command: "sh", args: ["-c", 'exec "$@" < "$0"', file, ...command] })
    expect(yield* child.exited).toBe(2)
    expect(yield* child.output).toContain("Unreadable (line 1, document 1)")
    expect(yield* phases(url)).toEqual([{ name: "a0", phase: 5 }])
  })
)
