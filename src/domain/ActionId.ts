import { Schema } from "effect"

/** A run's identity. Flyte's `org` is not part of it: the tables have no such column. */
export const RunId = Schema.Struct({ project: Schema.String, domain: Schema.String, run: Schema.String })
export type RunId = typeof RunId.Type

/** An action's identity, and the primary key of its row. */
export const ActionId = Schema.Struct({ ...RunId.fields, name: Schema.String })
export type ActionId = typeof ActionId.Type

/** A map key for a run. No valid name holds a NUL, so equal keys mean equal runs. */
export const runKey = (id: RunId): string => `${id.project}\0${id.domain}\0${id.run}`

/** A map key for an action. */
export const actionKey = (id: ActionId): string => `${id.project}\0${id.domain}\0${id.run}\0${id.name}`

/** `project/domain/run/action`, for people. */
export const actionPath = (id: ActionId): string => `${id.project}/${id.domain}/${id.run}/${id.name}`

/** The name that Flyte gives the root action of a run. */
export const rootName = "a0"
