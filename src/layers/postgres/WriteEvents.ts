import { phaseNumber } from "../../domain/Phase.js"
import type { EventRow } from "../../domain/Rows.js"
import { batchFunction, bytes, integer, keyColumns, keyOrder, many, text } from "./BatchFunction.js"
import { keyOf } from "./KeySql.js"
import { canNotify, notifyAction } from "./Notifications.js"

const events = many<EventRow>("event", {
  ...keyColumns<EventRow>((event) => event.id),
  attempt: integer((event) => event.attempt),
  phase: integer((event) => phaseNumber(event.phase)),
  version: integer((event) => event.version),
  info: bytes((event) => event.info),
  error_kind: text((event) => event.errorKind)
})

/** Stores a batch of events in one commit, and returns how many were new. The first event with a key stands. */
export const writeEvents = batchFunction({
  name: "write_events",
  parameters: events.declarations,
  returns: "integer",
  declare: `stored integer; can_notify boolean := ${canNotify};`,
  body: `
    with inserted as (
      insert into action_events (project, domain, run_name, name, attempt, phase, version, info, error_kind)
      select ${keyOf("c")}, c.attempt, c.phase, c.version, c.info, c.error_kind from ${events.table("c")}
      order by ${keyOrder}, c.attempt, c.phase, c.version, c.position
      on conflict (project, domain, run_name, name, attempt, phase, version) do nothing
      returning case when can_notify then ${notifyAction("action_events")} end
    )
    select count(*) into stored from inserted;
    return stored;`
})

/** The arguments of `writeEvents`. */
export const writeEventsArguments = events.encode
