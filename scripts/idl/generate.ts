/** Writes `src/domain/idl/`: Flyte's published descriptors plus the additions, as TypeScript that Node can load. */
import { create, type DescFile, fromBinary, toBinary } from "@bufbuild/protobuf"
import {
  CodeGeneratorRequestSchema,
  CodeGeneratorResponseSchema,
  type FileDescriptorProto,
  FileDescriptorProtoSchema
} from "@bufbuild/protobuf/wkt"
import { execFileSync } from "node:child_process"
import { mkdirSync, rmSync, writeFileSync } from "node:fs"
import { createRequire } from "node:module"
import { dirname, join } from "node:path"
import { own, upstream } from "./additions.js"
import { amend } from "./amend.js"

const output = join(import.meta.dirname, "../../src/domain/idl")
const require = createRequire(import.meta.url)

const files = new Map<string, FileDescriptorProto>()

// Flyte does not enforce its buf.validate rules, and real callers break them. They are options that the descriptor
// schema does not know, so writing without unknown fields drops them.
const collect = (file: DescFile) => {
  const kept = file.dependencies.filter(({ name }) => !name.startsWith("buf/validate/"))
  kept.forEach(collect)
  const bytes = toBinary(FileDescriptorProtoSchema, file.proto, {
    writeUnknownFields: false
  })
  const proto = fromBinary(FileDescriptorProtoSchema, bytes)
  proto.dependency = kept.map(({ proto }) => proto.name)
  files.set(proto.name, proto)
}

for (const name of ["events_proxy_service", "internal_run_service", "run_info", "run_service"]) {
  const module = require(`@flyteorg/flyteidl2/flyteidl2/workflow/${name}_pb.ts`) as Record<string, DescFile>
  const file = module[`file_flyteidl2_workflow_${name}`]
  if (file === undefined) throw new Error(`@flyteorg/flyteidl2 has no descriptor for ${name}`)
  collect(file)
}

for (const [name, additions] of [...Object.entries(upstream), ...Object.entries(own)]) {
  const file =
    files.get(name) ??
    create(FileDescriptorProtoSchema, { name, package: dirname(name).replaceAll("/", "."), syntax: "proto3" })
  files.set(name, file)
  amend([...files.values()], file, additions)
}

// A code generator wants each file after the files that it imports.
const ordered = new Set<FileDescriptorProto>()
const place = (file: FileDescriptorProto | undefined) => {
  if (file === undefined || ordered.has(file)) return
  for (const name of file.dependency) place(files.get(name))
  ordered.add(file)
}
files.forEach(place)

const request = create(CodeGeneratorRequestSchema, {
  parameter: "target=ts,import_extension=js",
  protoFile: [...ordered],
  fileToGenerate: [...files.keys()].filter((name) => !name.startsWith("google/protobuf/"))
})
const response = fromBinary(
  CodeGeneratorResponseSchema,
  execFileSync(process.execPath, [require.resolve("@bufbuild/protoc-gen-es/bin/protoc-gen-es")], {
    input: toBinary(CodeGeneratorRequestSchema, request),
    maxBuffer: Infinity
  })
)
if (response.error !== "") throw new Error(response.error)

rmSync(output, { recursive: true, force: true })
for (const { name, content } of response.file) {
  mkdirSync(dirname(join(output, name)), { recursive: true })
  writeFileSync(join(output, name), content)
}
