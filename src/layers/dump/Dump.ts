import { Chunk, Data, Effect, Either, Predicate, Stream } from "effect"
import { YAMLException } from "js-yaml"
import { createReadStream } from "node:fs"
import { stat } from "node:fs/promises"
import { TextDecoder } from "node:util"
import type { Item, ItemPage } from "../../services/Audit.js"
import { JsonSplitter } from "./JsonSplitter.js"
import type { Piece, Splitter } from "./Splitter.js"
import { YamlSplitter } from "./YamlSplitter.js"

/** The dump cannot be read, is not text, or holds nothing. */
export class DumpUnreadable extends Data.TaggedError("DumpUnreadable")<{ readonly message: string }> {}

const itemsPerPage = 500

/** Windows PowerShell's `>` writes UTF-16, whose first byte no UTF-8 text has. */
const encodings = new Map<number | undefined, string>([
  [0xff, "utf-16le"],
  [0xfe, "utf-16be"]
])

async function* textOf(bytes: AsyncIterable<Uint8Array>) {
  let decoder: TextDecoder | undefined
  for await (const chunk of bytes) {
    decoder ??= new TextDecoder(encodings.get(chunk[0]) ?? "utf-8", { fatal: true })
    yield decoder.decode(chunk, { stream: true })
  }
}

const itemsOf = (value: unknown, position: string): ReadonlyArray<Item> => {
  const each = (items: ReadonlyArray<unknown>) =>
    items.flatMap((item, index) => itemsOf(item, `${position}, item ${index + 1}`))
  if (Array.isArray(value)) return each(value)
  if (!Predicate.isRecord(value)) return [{ kind: "unreadable", position, message: "not a Kubernetes object" }]
  const { apiVersion, items, kind } = value
  if (Array.isArray(items) || items === null) {
    // kubectl writes the kind after the items, and YAML that is cut short is often still valid.
    const message = "the list has no kind, so it seems to be cut short"
    const isCut = apiVersion !== undefined && kind === undefined
    return [...each(items ?? []), ...(isCut ? [{ kind: "unreadable", position, message } as const] : [])]
  }
  return typeof kind === "string" && kind !== "TaskAction"
    ? [{ kind: "skipped", position, message: `${kind} is not a TaskAction` }]
    : [{ object: value, position }]
}

/** Parsers quote their input, and a task's environment may hold secrets. */
const syntaxProblem = (error: unknown) =>
  error instanceof YAMLException ? `not valid YAML: ${error.reason}` : "not valid JSON, or cut short"

const read = (splitter: Splitter, piece: Piece): ReadonlyArray<Item> => {
  const { document, item, line } = piece
  const position = `line ${line}, document ${document}${item === undefined ? "" : `, item ${item}`}`
  return Either.match(
    Either.try(() => splitter.parse(piece)),
    {
      onLeft: (error) => [{ kind: "unreadable", position, message: syntaxProblem(error) }],
      onRight: (value) => (value === null && item === undefined ? [] : itemsOf(value, position))
    }
  )
}

async function* batchesOf(bytes: AsyncIterable<Uint8Array>) {
  let splitter: Splitter | undefined
  let start = ""
  for await (const text of textOf(bytes)) {
    const next = splitter === undefined ? (start += text) : text
    if (splitter === undefined && start.trim() === "") continue
    const current = (splitter ??= /^\s*[{[]/.test(start) ? new JsonSplitter() : new YamlSplitter())
    yield current.push(next).flatMap((piece) => read(current, piece))
  }
  const last = splitter
  if (last === undefined) throw new Error("it is empty")
  yield last.end().flatMap((piece) => read(last, piece))
}

const unreadable = (name: string) => (error: unknown) =>
  new DumpUnreadable({ message: `cannot read ${name}: ${error instanceof Error ? error.message : String(error)}` })

/**
 * The objects in what `kubectl get -o json` or `-o yaml` printed: lists and single objects, one or several.
 * Only a page is in memory at a time. `name` is for errors.
 */
export const fromBytes = (name: string, bytes: AsyncIterable<Uint8Array>): Stream.Stream<ItemPage, DumpUnreadable> =>
  Stream.fromAsyncIterable(batchesOf(bytes), unreadable(name)).pipe(
    Stream.flattenIterables,
    Stream.grouped(itemsPerPage),
    Stream.map((items) => ({ items: Chunk.toReadonlyArray(items) }))
  )

/** The objects in a file, or on standard input for `-`. */
export const fromFile = (path: string): Stream.Stream<ItemPage, DumpUnreadable> =>
  Effect.gen(function* () {
    if (path === "-") return fromBytes("standard input", process.stdin)
    const { size } = yield* Effect.tryPromise({ try: () => stat(path), catch: unreadable(path) })
    const file = createReadStream(path)
    return Stream.map(fromBytes(path, file), (page) => ({
      ...page,
      done: size > 0 ? file.bytesRead / size : undefined
    }))
  }).pipe(Stream.unwrap)
