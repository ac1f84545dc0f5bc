import { expect, layer } from "@effect/vitest"
import { Context, Effect, Layer } from "effect"
import { cpSync, existsSync, readdirSync, readFileSync, writeFileSync } from "node:fs"
import { join } from "node:path"
import { taskAction } from "../../src/layers/memory/TaskActionBuilder.js"
import * as Process from "../support/servers/Process.js"
import { freshDatabase, freshNamespace } from "../support/servers/Shared.js"
import { condaProgram } from "../support/servers/Tools.js"
import { cleanCheckout, environmentOf, expectRecorded, record } from "./Checkout.js"

const nodes = { "this Node": Effect.succeed(process.execPath), "the current Node": condaProgram("node", "nodejs") }

/** Gives all that the program printed if it fails: tsc and vitest explain themselves on standard output. */
const run = (command, args, options) =>
  Effect.mapError(Process.run(command, args, options), ({ cause, message }) => new Error(`${message}\n${cause.stdout}`))

/** A new project with flyte-recorder from `source`, the examples, and each TypeScript block of the library's page. */
const consumerOf = (checkout, source, node) =>
  Effect.gen(function* () {
    const cwd = yield* Process.temporaryDirectory("consumer")
    const { devDependencies } = JSON.parse(readFileSync(join(checkout, "package.json"), "utf8"))
    const tools = ["typescript", "tsx", "vitest", "@effect/vitest", "@types/node"].map(
      (name) => `${name}@${devDependencies[name]}`
    )
    const compilerOptions = {
      strict: true,
      exactOptionalPropertyTypes: true,
      module: "NodeNext",
      target: "ES2023",
      types: ["node"],
      noEmit: true
    }
    writeFileSync(join(cwd, "package.json"), JSON.stringify({ private: true, type: "module" }))
    writeFileSync(join(cwd, "tsconfig.json"), JSON.stringify({ compilerOptions }))
    cpSync(join(checkout, "examples"), join(cwd, "examples"), { recursive: true })
    const snippets = [...readFileSync(join(checkout, "docs/library.md"), "utf8").matchAll(/```ts\n(.*?)```/gs)]
    expect(snippets).not.toEqual([])
    snippets.forEach(([, code], index) =>
      writeFileSync(join(cwd, `snippet${index + 1}${code.includes("vitest") ? ".test" : ""}.ts`), code)
    )
    yield* run("npm", ["install", "--engine-strict", "--strict-peer-deps", source, ...tools], {
      cwd,
      env: environmentOf(node)
    })
    return cwd
  })

/** A checkout after `npm ci`, and a project that installed its tarball. */
const Built = Context.GenericTag("Built")
const built = Effect.gen(function* () {
  const checkout = yield* cleanCheckout
  const options = { cwd: checkout, env: environmentOf(process.execPath) }
  yield* run("npm", ["ci"], options)
  yield* run("npm", ["pack", "--ignore-scripts"], options)
  const tarball = join(
    checkout,
    readdirSync(checkout).find((name) => name.endsWith(".tgz"))
  )
  return { checkout, consumer: yield* consumerOf(checkout, tarball, process.execPath) }
})

const serve = (command, args, options) =>
  Effect.gen(function* () {
    const port = String(yield* Process.freePort)
    const url = `http://${Process.LOOPBACK}:${port}`
    const env = { ...options.env, PORT: port, FLYTE_RECORDER_PORT: port }
    const child = yield* Process.spawn({ command, args, ...options, env })
    yield* child.waitUntil(Process.answersOk(`${url}/readyz`))
    return { child, url }
  })

const servesAndRecords = (cwd, node) =>
  Effect.gen(function* () {
    const dataDir = yield* Process.temporaryDirectory("data")
    const bin = join(cwd, "node_modules/.bin/flyte-recorder")
    const { url } = yield* serve(bin, ["serve", "--data-dir", dataDir], { cwd, env: environmentOf(node) })
    yield* Effect.all([record(url), expectRecorded(url)])
  })

/** Other packages' declarations have errors of their own. `skipLibCheck` would hide those in ours too. */
const compiles = (cwd, node) =>
  Effect.gen(function* () {
    const check = `import ts from "typescript"
      const { fileNames, options } = ts.parseJsonConfigFileContent(ts.readConfigFile("tsconfig.json", ts.sys.readFile).config, ts.sys, ".")
      const program = ts.createProgram(fileNames, options)
      const ours = program.getSourceFiles().filter(({ fileName }) => !/node_modules\\/(?!flyte-recorder\\/)/.test(fileName))
      const problems = ours.flatMap((file) => ts.getPreEmitDiagnostics(program, file))
      const errors = ts.formatDiagnostics(problems, ts.createCompilerHost(options))
      console.log(JSON.stringify({ files: ours.map(({ fileName }) => fileName), errors }))`
    const { errors, files } = JSON.parse(yield* run(node, ["--input-type=module", "-e", check], { cwd }))
    expect(errors).toBe("")
    for (const entry of ["index", "testing"])
      expect(files).toContainEqual(expect.stringContaining(`dist/lib/${entry}.d.ts`))
  })

layer(Layer.scoped(Built, built), { excludeTestServices: true, timeout: "10 minutes" })("the package", (it) => {
  const test = (title, body) =>
    it.scoped(title, () => Effect.flatMap(Built, (folders) => Effect.gen(() => body(folders))))

  test("`npm ci` leaves a checkout whose start script serves and records", function* ({ checkout }) {
    // npm passes a signal to its shell alone, which would leave the server running.
    const { scripts } = JSON.parse(readFileSync(join(checkout, "package.json"), "utf8"))
    const { url } = yield* serve("sh", ["-c", `exec ${scripts.start}`], {
      cwd: checkout,
      env: environmentOf(process.execPath)
    })
    yield* Effect.all([record(url), expectRecorded(url)])
  })

  test("the library holds nothing of the command, which needs no package of its own", function* ({ consumer }) {
    const exists = (path) => existsSync(join(consumer, "node_modules", path))
    const paths = [
      "flyte-recorder/dist/lib/layers/postgres",
      "flyte-recorder/dist/lib/layers/cli",
      "flyte-recorder/src",
      "@effect/cli"
    ]
    expect(yield* Effect.sync(() => paths.filter(exists))).toEqual(paths.slice(0, 1))
  })

  test("a strict consumer compiles: the examples, the docs' snippets and our declarations", function* ({ consumer }) {
    yield* compiles(consumer, process.execPath)
  })

  for (const [name, findNode] of Object.entries(nodes)) {
    test(`the bin serves and records on ${name}`, function* ({ consumer }) {
      yield* servesAndRecords(consumer, yield* findNode)
    })

    test(`the examples run on ${name}`, function* ({ consumer: cwd }) {
      const node = yield* findNode
      const { kubeconfig, namespace, taskActions } = yield* freshNamespace
      const env = {
        ...environmentOf(node),
        DATABASE_URL: yield* freshDatabase,
        NAMESPACE: namespace,
        KUBECONFIG: kubeconfig
      }
      const { child, url } = yield* serve(node, ["--import", "tsx", "examples/app.ts"], { cwd, env })
      yield* taskActions.create(taskAction({ phase: "FAILED", error: "out of memory" }))
      yield* child.waitUntil(
        Effect.filterOrFail(child.output, (text) => text.includes("run1/a0 failed: out of memory"))
      )

      const follow = (path) =>
        run(node, ["--import", "tsx", "examples/rpc-client.ts", url, `flytesnacks/development/${path}`], { cwd, env })
      expect(yield* follow("run1/a0")).toBe("FAILED, attempt 1\n")
      expect(yield* follow("run1/other")).toContain("run1/other is not recorded")
      expect(
        yield* run("node_modules/.bin/vitest", ["run", "--testTimeout=60000"], { cwd, env: { ...env, NO_COLOR: "1" } })
      ).toMatch(/Tests +2 passed/)
    })
  }

  test("a git URL installs on the current Node, and then serves, records and compiles", function* ({ checkout }) {
    const node = yield* nodes["the current Node"]
    const consumer = yield* consumerOf(checkout, `git+file://${checkout}`, node)
    yield* Effect.all([servesAndRecords(consumer, node), compiles(consumer, node)])
  })
})
