import { create, isFieldSet } from "@bufbuild/protobuf"
import {
  type DescriptorProto,
  DescriptorProtoSchema,
  EnumDescriptorProtoSchema,
  EnumValueDescriptorProtoSchema,
  FieldDescriptorProto_Label as Label,
  FieldDescriptorProto_Type as Type,
  FieldDescriptorProtoSchema,
  type FileDescriptorProto,
  MethodDescriptorProtoSchema,
  OneofDescriptorProtoSchema,
  ServiceDescriptorProtoSchema
} from "@bufbuild/protobuf/wkt"
import { String as Str } from "effect"
import type { Additions } from "./additions.js"

const scalars: Record<string, Type> = { bool: Type.BOOL, int32: Type.INT32, uint32: Type.UINT32, string: Type.STRING }
const fieldSyntax = /^(?:(optional|repeated) )?(\S+) (\w+) = (\d+)(?: in (\w+))?$/

const named = <A extends { name: string }>(items: Array<A>, name: string, make: (init: { name: string }) => A): A => {
  const existing = items.find((item) => item.name === name)
  if (existing) return existing
  const item = make({ name })
  items.push(item)
  return item
}

const messageIn = (messages: Array<DescriptorProto>, name: string) =>
  named(messages, name, (init) => create(DescriptorProtoSchema, init))

/** The file that defines a fully qualified type, and whether the type is an enum. */
const locate = (files: ReadonlyArray<FileDescriptorProto>, typeName: string) => {
  for (const file of files) {
    const prefix = `.${file.package}.`
    if (!typeName.startsWith(prefix)) continue
    const [outer, inner] = typeName.slice(prefix.length).split(".")
    const message = file.messageType.find(({ name }) => name === outer)
    if (message && inner === undefined) return { file, type: Type.MESSAGE }
    if ((message ?? file).enumType.some(({ name }) => name === (inner ?? outer))) return { file, type: Type.ENUM }
  }
  throw new Error(`No file defines ${typeName}`)
}

const addField = (
  files: ReadonlyArray<FileDescriptorProto>,
  file: FileDescriptorProto,
  message: DescriptorProto,
  declaration: string
) => {
  const [, label, type, name, number, oneof] = fieldSyntax.exec(declaration) ?? []
  if (type === undefined || name === undefined) throw new Error(`Not a field: ${declaration}`)
  if (message.field.some((field) => field.number === Number(number) || field.name === name)) {
    throw new Error(`${message.name} already has "${declaration}": remove it from the additions`)
  }
  const field = create(FieldDescriptorProtoSchema, {
    name,
    jsonName: Str.snakeToCamel(name),
    number: Number(number),
    label: label === "repeated" ? Label.REPEATED : Label.OPTIONAL
  })
  const scalar = scalars[type]
  if (scalar !== undefined) {
    field.type = scalar
  } else if (type === "map<string,string>") {
    const entry = create(DescriptorProtoSchema, {
      name: `${Str.snakeToPascal(name)}Entry`,
      options: { mapEntry: true }
    })
    for (const part of ["string key = 1", "string value = 2"]) addField(files, file, entry, part)
    message.nestedType.push(entry)
    Object.assign(field, {
      label: Label.REPEATED,
      type: Type.MESSAGE,
      typeName: `.${file.package}.${message.name}.${entry.name}`
    })
  } else {
    field.typeName = /^(google|flyterecorder)\./.test(type) ? `.${type}` : `.flyteidl2.${type}`
    const found = locate(files, field.typeName)
    field.type = found.type
    if (found.file !== file && !file.dependency.includes(found.file.name)) file.dependency.push(found.file.name)
  }
  // Descriptors spell a proto3 `optional` field as a oneof of one.
  const group = label === "optional" ? `_${name}` : oneof
  if (group !== undefined) {
    field.proto3Optional = label === "optional"
    const declared = named(message.oneofDecl, group, (init) => create(OneofDescriptorProtoSchema, init))
    field.oneofIndex = message.oneofDecl.indexOf(declared)
  }
  // The fields of a oneof must be declared together.
  const sibling = message.field.findLastIndex(
    (other) =>
      oneof !== undefined &&
      isFieldSet(other, FieldDescriptorProtoSchema.field.oneofIndex) &&
      other.oneofIndex === field.oneofIndex
  )
  message.field.splice(sibling < 0 ? message.field.length : sibling + 1, 0, field)
}

/** Writes the additions into the descriptor of `file`, which is one of `files`. */
export const amend = (files: ReadonlyArray<FileDescriptorProto>, file: FileDescriptorProto, additions: Additions) => {
  for (const [path, name] of Object.entries(additions.renames ?? {})) {
    const [owner = path, oldName] = path.split(".")
    const field = messageIn(file.messageType, owner).field.find((field) => field.name === oldName)
    if (field === undefined) throw new Error(`There is no ${path}: remove it from the renames`)
    Object.assign(field, { name, jsonName: Str.snakeToCamel(name) })
  }
  for (const name of Object.keys(additions.messages)) messageIn(file.messageType, name)
  for (const [path, values] of Object.entries(additions.enums ?? {})) {
    const [outer = path, inner] = path.split(".")
    const { enumType } = inner === undefined ? file : messageIn(file.messageType, outer)
    const target = named(enumType, inner ?? outer, (init) => create(EnumDescriptorProtoSchema, init))
    for (const [name, number] of Object.entries(values)) {
      target.value.push(create(EnumValueDescriptorProtoSchema, { name, number }))
    }
  }
  for (const [name, fields] of Object.entries(additions.messages)) {
    for (const field of fields) addField(files, file, messageIn(file.messageType, name), field)
  }
  for (const [name, methods] of Object.entries(additions.services ?? {})) {
    const service = named(file.service, name, (init) => create(ServiceDescriptorProtoSchema, init))
    for (const method of methods) {
      const stem = `.${file.package}.${method}`
      service.method.push(
        create(MethodDescriptorProtoSchema, {
          name: method,
          inputType: `${stem}Request`,
          outputType: `${stem}Response`
        })
      )
    }
  }
}
