import { create, createFileRegistry, type DescMessage, type MessageShape, toBinary } from "@bufbuild/protobuf"
import {
  FieldDescriptorProto_Label,
  FieldDescriptorProto_Type,
  FileDescriptorProtoSchema
} from "@bufbuild/protobuf/wkt"
import { Array as Arr, Option } from "effect"
import { partAt } from "./WireFields.js"

/** A message whose one field, `items`, is a list of the given one. */
const listOf = (desc: DescMessage): DescMessage => {
  const items = {
    name: "items",
    number: 1,
    label: FieldDescriptorProto_Label.REPEATED,
    type: FieldDescriptorProto_Type.MESSAGE,
    typeName: `.${desc.typeName}`
  }
  const file = create(FileDescriptorProtoSchema, {
    name: "list.proto",
    syntax: "proto3",
    dependency: [desc.file.proto.name],
    messageType: [{ name: "List", field: [items] }]
  })
  return Option.getOrThrow(Option.fromNullable(createFileRegistry(file, () => desc.file).getMessage("List")))
}

const lists = new WeakMap<DescMessage, DescMessage>()

/** Each message's bytes. They are encoded as one list, since a buffer for each would cost more than its encoding. */
export const encodeAll = <Desc extends DescMessage>(
  desc: Desc,
  items: ReadonlyArray<MessageShape<Desc>>
): Array<Uint8Array> => {
  if (items.length === 1) return items.map((item) => toBinary(desc, item))
  const list = lists.get(desc) ?? listOf(desc)
  lists.set(desc, list)
  const message = { $typeName: list.typeName, items }
  return partAt(Arr.unsafeGet(list.fields, 0), toBinary(list, message)).values
}
