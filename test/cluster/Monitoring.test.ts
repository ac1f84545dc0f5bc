import { describe, expect, it } from "@effect/vitest"
import { Effect } from "effect"
import { readFileSync } from "node:fs"
import { join } from "node:path"
import { parse } from "yaml"
import { operatorServer, scrape } from "../support/Operator.js"
import { promtoolPath } from "../support/Promtool.js"
import { run, temporaryDirectory, writeFile } from "../support/servers/Process.js"

const root = join(import.meta.dirname, "../..")
const folder = join(root, "deploy/monitoring")
const read = (...path) => readFileSync(join(...path), "utf8")

const rules = parse(read(folder, "alerts.yaml")).groups.flatMap((group) => group.rules)
const queries = JSON.parse(read(folder, "dashboard.json")).panels.flatMap(({ targets }) =>
  targets.map(({ expr }) => expr)
)
const manual = read(root, "docs/operations.md")
const exposed = Effect.flatMap(operatorServer(), ({ url }) => scrape(url))
const namesIn = (text) => [...new Set(text.match(/\b(flyte_recorder|process|nodejs)_\w+/g))]

const promtool = (...args) => Effect.flatMap(promtoolPath, (path) => run(path, args, { cwd: folder }))

describe("monitoring", () => {
  it.scopedLive("promtool finds no fault in /metrics", () =>
    Effect.gen(function* () {
      const file = join(yield* temporaryDirectory("metrics"), "metrics.txt")
      yield* writeFile(file, yield* exposed)
      expect(yield* run("sh", ["-c", '"$0" check metrics < "$1" 2>&1', yield* promtoolPath, file])).toBe("")
    })
  )

  it.live("each alert is shown to fire and to stay quiet", () =>
    Effect.gen(function* () {
      expect(yield* promtool("test", "rules", "alerts.test.yaml")).toContain("SUCCESS")
      const cases = parse(read(folder, "alerts.test.yaml")).tests.flatMap((test) => test.alert_rule_test)
      expect(cases.map(({ alertname, exp_alerts }) => [alertname, exp_alerts.length])).toEqual(
        rules.flatMap(({ alert }) => [0, 1].map((firing) => [alert, firing]))
      )
    })
  )

  it.scopedLive("each query of the dashboard is valid PromQL", () =>
    Effect.gen(function* () {
      const file = join(yield* temporaryDirectory("dashboard"), "rules.yaml")
      const asRules = queries.map((query, index) => ({ record: `q${index}`, expr: query.replace(/\$__\w+/g, "5m") }))
      yield* writeFile(file, JSON.stringify({ groups: [{ name: "dashboard", rules: asRules }] }))
      expect(yield* promtool("check", "rules", file)).toContain(`${queries.length} rules found`)
    })
  )

  it.scopedLive("every metric that the rules and the dashboard name is exposed", () =>
    Effect.gen(function* () {
      const samples = (yield* exposed).replace(/^#.*/gm, "")
      const named = namesIn([...rules.map(({ expr }) => expr), ...queries].join(" "))
      expect(named.length).toBeGreaterThan(15)
      expect(namesIn(samples)).toEqual(expect.arrayContaining(named))
    })
  )

  it.scopedLive("the manual has every alert and every metric", () =>
    Effect.gen(function* () {
      const metrics = Array.from((yield* exposed).matchAll(/^# TYPE flyte_recorder_(\w+)/gm), ([, name]) => name)
      const names = [...rules.map(({ alert }) => alert), ...metrics]
      expect(names.filter((name) => !manual.includes(`\`${name}\``))).toEqual([])
    })
  )
})
