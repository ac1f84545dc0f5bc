import { Effect } from "effect"
import { execFileSync } from "node:child_process"
import { mkdirSync, mkdtempSync, rmSync } from "node:fs"
import { join } from "node:path"
import * as Process from "./servers/Process.js"

const root = join(import.meta.dirname, "../..")
let built: string | undefined

/** The command, bundled from the present source as `npm run build` does. One build serves this process and its workers. */
export const commandPath = (): string => {
  built ??= process.env.RECORDER_UNDER_TEST
  if (built === undefined) {
    mkdirSync(join(root, ".cache"), { recursive: true })
    const out = mkdtempSync(join(root, ".cache/command-"))
    process.once("exit", () => rmSync(out, { recursive: true, force: true }))
    execFileSync(process.execPath, ["--import", "tsx", "scripts/build.ts", "--command-only", "--out", out], {
      cwd: root
    })
    built = process.env.RECORDER_UNDER_TEST = join(out, "main.js")
  }
  return built
}

/** Runs the command to its end, and gives its exit code and all that it printed. */
export const run = (args: ReadonlyArray<string>, options: Process.RunOptions = {}) =>
  Process.spawn({ command: process.execPath, args: [commandPath(), ...args], ...options }).pipe(
    Effect.flatMap((child) => Effect.all({ code: child.exited, output: child.output })),
    Effect.scoped
  )

/** Starts `serve` or `watch` on a free loopback port, and waits until `/readyz`, or the given path, answers. */
export const start = (
  args: ReadonlyArray<string>,
  options: Process.RunOptions & { readonly until?: string; readonly nodeArgs?: ReadonlyArray<string> } = {}
) =>
  Effect.gen(function* () {
    const { nodeArgs = [], until = "/readyz", ...runOptions } = options
    const port = yield* Process.freePort
    const url = `http://${Process.LOOPBACK}:${port}`
    const command = { command: process.execPath, args: [...nodeArgs, commandPath(), ...args, "--port", `${port}`] }
    const server = yield* Process.serve({ ...command, ...runOptions }, Process.answersOk(url + until))
    return { ...server, port, url, output: Effect.flatMap(server.child, ({ output }) => output) }
  })
