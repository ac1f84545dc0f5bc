import { expect, it } from "@effect/vitest"
import { Effect } from "effect"
import { existsSync, readdirSync, readFileSync } from "node:fs"
import { dirname, join } from "node:path"
import * as Recorder from "./support/Recorder.js"
import { run, temporaryDirectory } from "./support/servers/Process.js"

const root = join(import.meta.dirname, "..")
const read = (page) => readFileSync(join(root, page), "utf8")
const pages = [
  "README.md",
  "CONTRIBUTING.md",
  ...readdirSync(join(root, "docs"))
    .filter((name) => name.endsWith(".md"))
    .map((name) => `docs/${name}`)
]

it.scopedLive("the README's two requests record an action and read it back", () =>
  Effect.gen(function* () {
    const { url } = yield* Recorder.start(["serve"], { cwd: yield* temporaryDirectory("readme") })
    const commands = read("README.md").match(/^curl [^]*?}'$/gm)
    const replies = yield* Effect.forEach(commands, (command) =>
      run("sh", ["-c", command.replace("http://127.0.0.1:8090", url)])
    )
    expect(replies.map((reply) => JSON.parse(reply))).toMatchObject([
      { statusApplied: true },
      { details: { action: { status: { phase: "ACTION_PHASE_SUCCEEDED" }, metadata: { funtionName: "hello" } } } }
    ])
  })
)

it.live("every flag that a command's help lists is in the manual", () =>
  Effect.gen(function* () {
    const commands = (yield* Recorder.run(["--help"])).output.match(/(?<=^ {2})[a-z]+/gm)
    expect(commands).toEqual(expect.arrayContaining(["serve", "watch", "audit"]))
    const helps = yield* Effect.forEach(commands, (command) => Recorder.run([command, "--help"]), { concurrency: 2 })
    const manual = pages.map(read).join()
    expect(
      helps.flatMap(({ output }) => output.match(/(?<=^ {2})--[a-z-]+/gm)).filter((flag) => !manual.includes(flag))
    ).toEqual([])
  })
)

it("every link between pages leads to a file, and to a heading if it names one", () => {
  const headings = (page) =>
    [...read(page).matchAll(/^#+ (.*)/gm)].map(([, title]) =>
      title
        .toLowerCase()
        .replace(/[^\w -]/g, "")
        .replaceAll(" ", "-")
    )
  const broken = pages.flatMap((page) =>
    [...read(page).matchAll(/]\((?!https?:)([^)#]*)(?:#([^)]*))?\)/g)]
      .filter(([, file, heading]) => {
        const target = file === "" ? page : join(dirname(page), file)
        return !existsSync(join(root, target)) || (heading !== undefined && !headings(target).includes(heading))
      })
      .map(([link]) => `${page}: ${link}`)
  )
  expect(broken).toEqual([])
})
