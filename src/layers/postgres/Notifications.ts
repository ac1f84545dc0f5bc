import type { ActionId } from "../../domain/ActionId.js"

/** The channel on which Flyte announces a change to an action. */
export const actionChannel = "action_updates"

/** Announces a change to the action whose key is in `alias`, as Flyte does. */
export const notifyAction = (alias: string): string =>
  `pg_notify('${actionChannel}', concat_ws('/', ${alias}.project, ${alias}.domain, ${alias}.run_name, ${alias}.name))`

/** Announces a change to the run whose key is in `alias`, as Flyte does. */
export const notifyRun = (alias: string): string =>
  `pg_notify('run_updates', concat_ws('/', ${alias}.project, ${alias}.domain, ${alias}.run_name))`

/** A full notification queue fails the commit, and one stuck listener can fill it. A hint is not worth a write. */
export const canNotify = "pg_notification_queue_usage() < 0.5"

/** The action that a payload names; nothing if it is not one of Flyte's. */
export const actionOfPayload = (payload: string): ActionId | undefined => {
  const [project, domain, run, ...name] = payload.split("/")
  return project && domain && run && name.length > 0 ? { project, domain, run, name: name.join("/") } : undefined
}
