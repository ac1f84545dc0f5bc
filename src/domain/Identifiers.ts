import type { ActionId, RunId } from "./ActionId.js"
import type { ActionIdentifier, RunIdentifier } from "./idl/flyteidl2/common/identifier_pb.js"
import type { EnrichedIdentity } from "./idl/flyteidl2/common/identity_pb.js"
import { EnrichedIdentitySchema } from "./idl/flyteidl2/common/identity_pb.js"
import { create } from "@bufbuild/protobuf"

/** The run that one of Flyte's identifiers names. What is absent is empty, which validation then names. */
export const runIdOf = (id: RunIdentifier | undefined): RunId => ({
  project: id?.project ?? "",
  domain: id?.domain ?? "",
  run: id?.name ?? ""
})

/** The action that one of Flyte's identifiers names. */
export const actionIdOf = (id: ActionIdentifier | undefined): ActionId => ({
  project: id?.run?.project ?? "",
  domain: id?.run?.domain ?? "",
  run: id?.run?.name ?? "",
  name: id?.name ?? ""
})

/** Flyte's identifier for a run. */
export const runIdentifier = (id: RunId): RunIdentifier => ({
  $typeName: "flyteidl2.common.RunIdentifier",
  org: "",
  project: id.project,
  domain: id.domain,
  name: id.run
})

/** Flyte's identifier for an action. */
export const actionIdentifier = (id: ActionId): ActionIdentifier => ({
  $typeName: "flyteidl2.common.ActionIdentifier",
  run: runIdentifier(id),
  name: id.name
})

/** Flyte's identity for the user with this subject. */
export const userIdentity = (subject: string): EnrichedIdentity =>
  create(EnrichedIdentitySchema, { principal: { case: "user", value: { id: { subject } } } })
