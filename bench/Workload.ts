import { create, toBinary } from "@bufbuild/protobuf"
import { Either } from "effect"
import { hash } from "node:crypto"
import { TaskTemplateSchema } from "../src/domain/idl/flyteidl2/core/tasks_pb.js"
import { decodeTaskAction } from "../src/domain/TaskAction.js"
import { recordOf } from "../src/domain/TaskActionRecord.js"
import { taskAction, type TaskActionObject, type TaskActionPhase } from "../src/layers/memory/TaskActionBuilder.js"

/** What the actions of a scenario look like. */
export interface Shape {
  readonly specBytes: number
  readonly distinctSpecs: number
  /** The actions of one run, its root included. */
  readonly runSize: number
}

/** The shape that the targets are stated for, and two that differ from it in every respect. */
export const shapes = {
  usual: { specBytes: 900, distinctSpecs: 50, runSize: 100 },
  "one run, 20 KB specs": { specBytes: 20_000, distinctSpecs: 3, runSize: Infinity },
  "runs of one, every spec new": { specBytes: 900, distinctSpecs: Infinity, runSize: 1 }
} satisfies Record<string, Shape>

const [project, domain] = ["flytesnacks", "development"]

/** A template like the Python SDK's: many small fields, and values that do not compress. */
const template = (index: number, specBytes: number) => {
  const noise = (part: number) => hash("sha256", `${index}/${part}`, "base64url")
  const name = `pipeline.step_${index}`
  const variable = (key: string) => ({ key, value: { type: { type: { case: "simple" as const, value: 1 } } } })
  const encode = (variables: number) =>
    toBinary(
      TaskTemplateSchema,
      create(TaskTemplateSchema, {
        id: { project, domain, name, version: noise(0).slice(0, 32) },
        type: "python",
        metadata: { retries: { retries: 2 }, runtime: { version: "2.0.0", flavor: "python" } },
        interface: {
          inputs: { variables: ["count", "seed", "path"].map(variable) },
          outputs: { variables: [variable("o0")] }
        },
        target: {
          case: "container",
          value: {
            image: `example.com/tasks:${noise(1)}`,
            args: `a0 --inputs {{.input}} --outputs-path {{.outputPrefix}} --version ${noise(0)} --run-name {{.runName}} --name {{.actionName}} --tgz s3://flyte-data/${noise(2)}.tar.gz --dest . --resolver default mod pipeline instance ${name}`.split(
              " "
            ),
            resources: {
              requests: [
                { name: 1, value: "1" },
                { name: 3, value: "1Gi" }
              ]
            },
            env: Array.from({ length: variables }, (_, part) => ({ key: `SETTING_${part}`, value: noise(3 + part) }))
          }
        }
      })
    )
  const variableBytes = 59
  const bytes = encode(Math.max(0, Math.round((specBytes - encode(0).length) / variableBytes)))
  return { shortName: `step_${index}`, taskTemplate: Buffer.from(bytes).toString("base64") }
}

/** Gives the nth TaskAction of a workload. `prefix` keeps the runs of two workloads apart. */
export const taskActions = (shape: Shape, prefix = "r") => {
  const templates = new Map<number, ReturnType<typeof template>>()
  return (index: number, phase?: TaskActionPhase): TaskActionObject => {
    const place = index % shape.runSize
    const run = prefix + hash("sha256", `${index - place}`, "hex").slice(0, 18)
    const name = place === 0 ? "a0" : hash("sha256", `action ${index}`, "hex").slice(0, 25)
    const object = taskAction({ run, name, phase, parent: place === 0 ? undefined : "a0" })
    const kind = index % shape.distinctSpecs
    const spec = templates.get(kind) ?? template(kind, shape.specBytes)
    if (shape.distinctSpecs < Infinity) templates.set(kind, spec)
    return { ...object, spec: { ...object.spec, ...spec } }
  }
}

/** The records of a workload, as Flyte's watcher sends them: with no status. */
export const records = (shape: Shape, count: number, prefix = "r") => {
  const nth = taskActions(shape, prefix)
  return Array.from({ length: count }, (_, index) => ({
    ...recordOf(Either.getOrThrow(decodeTaskAction(nth(index)))),
    status: undefined,
    labels: undefined
  }))
}
