import { expect, it } from "@effect/vitest"
import { readdirSync, readFileSync } from "node:fs"
import { join } from "node:path"
import ts from "typescript"

const root = join(import.meta.dirname, "../..")

it("lets only ActionNotFound lead to a re-record, and makes a new error be handled", () => {
  const { config } = ts.readConfigFile(join(root, "tsconfig.json"), ts.sys.readFile)
  const { options } = ts.parseJsonConfigFileContent(config, ts.sys, root)
  const fixture = join(import.meta.dirname, "reRecord.types.ts")
  const program = ts.createProgram([fixture], options)
  const diagnostics = program.getSemanticDiagnostics(program.getSourceFile(fixture))
  expect(
    diagnostics.map(({ messageText, start }) => `${start}: ${ts.flattenDiagnosticMessageText(messageText, "\n")}`)
  ).toEqual([])
})

it("has no service but the delivery call RunService.record", () => {
  const services = join(root, "src/services")
  const callers = readdirSync(services, { recursive: true, encoding: "utf8" })
    .filter((file) => file.endsWith(".ts"))
    .filter((file) => /\.record\(/.test(readFileSync(join(services, file), "utf8")))
  expect(callers).toEqual(["Delivery.ts"])
})
