/** The messages of Flyte's protocol that appear in the recorder's own types. */

export * from "./idl/flyteidl2/common/identity_pb.js"
export * from "./idl/flyteidl2/common/phase_pb.js"
export { CatalogCacheStatus } from "./idl/flyteidl2/core/catalog_pb.js"
export { type Literal, LiteralSchema } from "./idl/flyteidl2/core/literals_pb.js"
export { type TaskTemplate, TaskTemplateSchema } from "./idl/flyteidl2/core/tasks_pb.js"
export { type RunSpec, RunSpecSchema } from "./idl/flyteidl2/task/run_pb.js"
export {
  type TaskSpec,
  TaskSpecSchema,
  type TraceSpec,
  TraceSpecSchema
} from "./idl/flyteidl2/task/task_definition_pb.js"
export * from "./idl/flyteidl2/workflow/run_definition_pb.js"
