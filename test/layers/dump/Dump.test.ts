import { expect, it } from "@effect/vitest"
import { Array as Arr, Effect, FastCheck } from "effect"
import * as Yaml from "js-yaml"
import { Readable } from "node:stream"
import * as Dump from "../../../src/layers/dump/Dump.js"
import { taskAction } from "../../../src/layers/memory/TaskActionBuilder.js"
import { collect } from "../../contract/ClusterContract.js"

const pagesOf = (content: string | Buffer, chunkBytes = 7) => {
  const chunks = Arr.chunksOf(Buffer.from(content), chunkBytes).map((bytes) => Buffer.from(bytes))
  return collect(Dump.fromBytes("the dump", Readable.from(chunks)))
}
const itemsOf = (content: string | Buffer, chunkBytes?: number) =>
  Effect.map(pagesOf(content, chunkBytes), (pages) => pages.flatMap((page) => page.items))
const objectsOf = (content: string | Buffer, chunkBytes?: number) =>
  Effect.map(itemsOf(content, chunkBytes), (items) => items.map((item) => ("object" in item ? item.object : item)))

const error = 'größe 😀 "}],\\\n---\nitems:\n- x\n\n# no comment\n'
const objects = [taskAction({ name: "a", phase: "FAILED", error }), taskAction({ name: "b" })]
const listOf = (items: ReadonlyArray<unknown>) => ({ apiVersion: "v1", items, kind: "List", metadata: {} })
const json = (value: unknown) => `${JSON.stringify(value, null, 4)}\n`
const yaml = (value: unknown) => Yaml.dump(value, { noArrayIndent: true, noRefs: true })
const [a, b] = objects.map((object) => JSON.stringify(object))

const forms = {
  "a JSON list": json(listOf(objects)),
  "a JSON list on one line": JSON.stringify(listOf(objects)),
  "a JSON array": json(objects),
  "JSON values with nothing between": a + b,
  "JSON lists with separators": objects.map((object) => json(listOf([object]))).join("---\n"),
  "a YAML list": yaml(listOf(objects)),
  "an indented YAML list with comments": `# saved\n${Yaml.dump(listOf(objects)).replace("items:", "items: # all\n")}`,
  "YAML documents": `---\n${yaml(objects[0])}...\n---\n# none\n--- ${b}`,
  "YAML with unquoted times": yaml(listOf(objects)).replaceAll(/'(20.*Z)'/g, "$1")
}

it.effect.each(Object.entries(forms))("reads %s, also as Windows saves it", ([, text]) =>
  Effect.gen(function* () {
    const windows = `\uFEFF${text.replaceAll("\n", "\r\n")}`
    for (const content of [text, windows, Buffer.from(windows, "utf16le"), Buffer.from(windows, "utf16le").swap16()]) {
      expect(yield* objectsOf(content)).toEqual(objects)
    }
  })
)

it.effect.prop(
  "any content survives the splitting, wherever the chunks end",
  [FastCheck.array(FastCheck.jsonValue(), { maxLength: 4 }), FastCheck.integer({ min: 1, max: 40 })],
  ([specs, chunkBytes]) =>
    Effect.gen(function* () {
      const items = JSON.parse(JSON.stringify(specs.map((spec) => ({ spec }))))
      for (const write of [json, JSON.stringify, yaml]) {
        expect(yield* objectsOf(write(listOf(items)), chunkBytes)).toEqual(items)
      }
    }),
  { fastCheck: { seed: 1, numRuns: 100 } }
)

it.effect.each([
  { text: `${a}\n{"spec": {"token": "s3cret\n${b}`, position: "line 2, document 2" },
  { text: `${a}\ns3cret\n${b}`, position: "line 2, document 2" },
  { text: `{"items": [${a},\n{"spec": s3cret},\n${b}]}`, position: "line 2, document 1, item 2" },
  { text: `--- ${a}\n---\nspec: [s3cret\n--- ${b}`, position: "line 3, document 2" },
  { text: `items:\n- ${a}\n- spec: "s3cret\n- ${b}`, position: "line 3, document 1, item 2" },
  { text: `items:\n- ${a}\n- 7\n- ${b}`, position: "line 3, document 1, item 2" }
])("names a bad piece at $position without quoting it, and reads the rest", ({ position, text }) =>
  Effect.gen(function* () {
    const bad = { kind: "unreadable", position, message: expect.not.stringContaining("s3cret") }
    expect(yield* objectsOf(text)).toEqual([objects[0], bad, objects[1]])
  })
)

it.effect.each([json, yaml])("a list that is cut short gives its whole items, and says so", (write) =>
  Effect.gen(function* () {
    const text = write(listOf(objects))
    const items = yield* objectsOf(text.slice(0, text.lastIndexOf("inputUri")))
    expect(items[0]).toEqual(objects[0])
    expect(items.at(-1)).toMatchObject({
      position: "line 1, document 1",
      message: expect.stringContaining("cut short")
    })
  })
)

it.effect("skips other kinds by name, and gives a long list in pages", () =>
  Effect.gen(function* () {
    const pages = yield* pagesOf(json(listOf([{ kind: "Pod" }, ...Arr.replicate({}, 600)])), 1_000)
    expect(pages.map((page) => page.items.length)).toEqual([500, 101])
    expect(pages[0].items[0]).toMatchObject({ kind: "skipped", message: "Pod is not a TaskAction" })
  })
)

it.effect("an empty list is a dump, but an empty, binary or absent file is an error", () =>
  Effect.gen(function* () {
    expect(yield* itemsOf(yaml(listOf([])))).toEqual([])
    expect((yield* Effect.flip(itemsOf(" \n"))).message).toBe("cannot read the dump: it is empty")
    expect((yield* Effect.flip(itemsOf(Buffer.of(0x1f, 0x8b, 8)))).message).toContain("utf-8")
    expect((yield* Effect.flip(collect(Dump.fromFile("absent.json")))).message).toMatch(/absent.json.*ENOENT/)
  })
)
