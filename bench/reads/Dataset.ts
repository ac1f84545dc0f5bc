import { create, toBinary } from "@bufbuild/protobuf"
import type { SqlClient } from "@effect/sql/SqlClient"
import { Effect } from "effect"
import { ActionSpecSchema } from "../../src/domain/idl/flyteidl2/workflow/run_definition_pb.js"
import { RunInfoSchema } from "../../src/domain/idl/flyteidl2/workflow/run_info_pb.js"

/** The run with the most actions. */
export const largeRun = { project: "project0", domain: "development", run: "large" }

/** A RunSpec whose one label is `team`, up to that label's value of two bytes. */
const teamLabel = "\\x0a0c0a0a0a047465616d1202"

const insert = (source: string) => `
  insert into actions (project, domain, run_name, name, parent_action_name, phase, action_type, attempts, task_project,
    task_domain, task_name, task_version, task_type, function_name, created_at, updated_at, ended_at, duration_ms,
    action_spec, action_details, detailed_info, run_spec)
  select project, 'development', run, 'a' || child, case when child > 0 then 'a0' end, phase, 1, 1, project,
    'development', task, 'v1', 'python', task, start, start, case when phase > 4 then start + interval '1 minute' end,
    case when phase > 4 then 60000 end, $1, '{}', $2,
    case when child = 0 then '${teamLabel}'::bytea || convert_to(lpad((n % 97)::text, 2, '0'), 'UTF8') end
  from (${source}) s, lateral (select
    case when n % 101 = 0 then 4 when n % 23 = 0 then 6 else 5 end as phase,
    'example.task' || n % 199 as task,
    timestamptz '2026-01-01Z' + second * interval '1 second' as start) derived`

/**
 * Fills Flyte's tables, whoever made them: one large run, and small runs over four projects. Most actions have
 * succeeded, start times are tied, and each run has a label `team` from `00` to `96`.
 */
export const load = (
  sql: SqlClient,
  { actions = 1_000_000, inLargeRun = 50_000, perRun = 10, specBytes = 900 } = {}
) => {
  const template = { type: "python", config: { padding: "x".repeat(specBytes) } }
  const spec = toBinary(
    ActionSpecSchema,
    create(ActionSpecSchema, { spec: { case: "task", value: { spec: { taskTemplate: template } } } })
  )
  const info = toBinary(RunInfoSchema, create(RunInfoSchema, { inputsUri: "s3://flyte-data/inputs.pb" }))
  const small = `select n, 'project' || n / ${perRun} % 4 as project, 'r' || left(md5((n / ${perRun})::text), 19) as run,
    n % ${perRun} as child, n / 100 as second from generate_series(0, ${actions - inLargeRun - 1}) n`
  const large = `select n, '${largeRun.project}' as project, '${largeRun.run}' as run, n as child, n / 1000 as second
    from generate_series(0, ${inLargeRun - 1}) n`
  return Effect.all(
    [
      sql.unsafe(insert(small), [spec, info]),
      sql.unsafe(insert(large), [spec, info]),
      sql.unsafe("vacuum analyze actions")
    ],
    { discard: true }
  )
}
