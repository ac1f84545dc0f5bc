import { type DescMessage, fromBinary, toJson } from "@bufbuild/protobuf"
import { Console, Effect } from "effect"
import * as Flyte from "../../src/domain/Flyte.js"
import { RunInfoSchema } from "../../src/domain/idl/flyteidl2/workflow/run_info_pb.js"
import { query } from "../support/servers/Postgres.js"

/** Differences that are meant, by the row of docs/compatibility.md that explains them. */
export type Expected = Record<string, ReadonlyArray<RegExp>>

const NOW_WITHIN_MILLIS = 600_000

/** Two servers read their clocks at different moments. Times from Kubernetes have no fraction, and stay. */
const isNow = (value: unknown) =>
  typeof value === "string" &&
  /T.*\.\d+[Z+]/.test(value) &&
  Math.abs(Date.parse(value) - Date.now()) < NOW_WITHIN_MILLIS

const isBranch = (value: unknown): value is Record<string, unknown> => typeof value === "object" && value !== null
const show = (value: unknown) => (isNow(value) ? "now" : (JSON.stringify(value ?? undefined) ?? "absent"))

/** One line, `path: Flyte's -> ours`, for each place where two JSON values differ. */
export const differences = (flyte: unknown, ours: unknown, path = ""): Array<string> => {
  if (isBranch(flyte) && isBranch(ours)) {
    const keys = [...new Set([...Object.keys(flyte), ...Object.keys(ours)])]
    return keys.flatMap((key) => differences(flyte[key], ours[key], path ? `${path}.${key}` : key))
  }
  return show(flyte) === show(ours) ? [] : [`${path}: ${show(flyte)} -> ${show(ours)}`]
}

/** Fails on a difference that is not expected, and on an expected one that does not occur. */
export const expectOnly = (expected: Expected, found: ReadonlyArray<string>) => {
  const patterns = Object.entries(expected).flatMap(([title, list]) => list.map((pattern) => ({ title, pattern })))
  const problems = [
    ...found.filter((line) => !patterns.some(({ pattern }) => pattern.test(line))).map((line) => `unexpected: ${line}`),
    ...patterns
      .filter(({ pattern }) => !found.some((line) => pattern.test(line)))
      .map(({ pattern, title }) => `no longer occurs: ${title}: ${pattern}`)
  ]
  if (problems.length > 0) return Effect.fail(new Error(["", ...problems].join("\n")))
  return Console.log(`  ${found.length} fields differ, in ${Object.keys(expected).length} listed ways`)
}

const encodings: Record<string, DescMessage> = {
  action_spec: Flyte.ActionSpecSchema,
  detailed_info: RunInfoSchema,
  run_spec: Flyte.RunSpecSchema,
  created_by: Flyte.EnrichedIdentitySchema,
  info: Flyte.ActionEventSchema
}

const decoded = (row: Record<string, unknown>) => {
  for (const [column, desc] of Object.entries(encodings)) {
    const hex = row[column]
    if (typeof hex === "string") row[column] = toJson(desc, fromBinary(desc, Buffer.from(hex.slice(2), "hex")))
  }
  if (isNow(row.ended_at)) row.duration_ms &&= "until now"
  return row
}

const keys = {
  actions: "concat_ws('/', run_name, name)",
  action_events: "concat_ws('/', run_name, name, attempt, phase, version)",
  task_specs: "digest"
}

/** Every column of every row of the three shared tables, with protobuf decoded. */
export const tables = (database: string) =>
  Effect.forEach(Object.entries(keys), ([table, key]) =>
    query<{ key: string; row: Record<string, unknown> }>(
      database,
      `select ${key} as key, to_jsonb(t) as row from ${table} t`
    ).pipe(Effect.map((rows) => [table, Object.fromEntries(rows.map(({ key, row }) => [key, decoded(row)]))] as const))
  ).pipe(Effect.map(Object.fromEntries))
