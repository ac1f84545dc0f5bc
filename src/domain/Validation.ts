import type { ActionId, RunId } from "./ActionId.js"
import type { EventHead } from "./EncodedEvents.js"
import { actionIdOf } from "./Identifiers.js"
import { CatalogCacheStatusSchema } from "./idl/flyteidl2/core/catalog_pb.js"
import { Limits } from "./Limits.js"
import { phases } from "./Phase.js"
import type { ActionRecord, ActionUpdate, Origin, StatusReport } from "./Report.js"
import { isValidName } from "./Text.js"
import { isPlausibleTime, millisOf } from "./Time.js"

/** What is wrong with a request, naming the field as Flyte's protocol does; nothing if it is valid. */
export type Problem = string | undefined

const optionalName = (field: string, name: string | undefined): Problem =>
  name === undefined || isValidName(name)
    ? undefined
    : `${field} must be at most ${Limits.nameBytes} bytes of text without NUL`

const requiredName = (field: string, name: string | undefined): Problem =>
  name === undefined || name === "" ? `${field} is required` : optionalName(field, name)

/** Whether an integer column can hold this count. */
export const isCount = (value: number): boolean => Number.isInteger(value) && value >= 0 && value <= Limits.integer

/** Whether this is one of Flyte's cache statuses. */
export const isCacheStatus = (value: number): boolean => value in CatalogCacheStatusSchema.value

const count = (field: string, value: number | undefined): Problem =>
  value === undefined || isCount(value) ? undefined : `${field} must be from 0 to ${Limits.integer}, not ${value}`

const time = (field: string, millis: number | undefined): Problem =>
  millis === undefined || isPlausibleTime(millis) ? undefined : `${field} must be between the years 1970 and 2200`

/** The problem with a phase's number, if any. */
export const phaseProblem = (field: string, number: number): Problem =>
  number in phases ? undefined : `${field} ${number} is not a phase`

/** The problem with a run's id, if any. */
export const runIdProblem = (id: RunId): Problem =>
  requiredName("run.project", id.project) ?? requiredName("run.domain", id.domain) ?? requiredName("run.name", id.run)

/** The problem with an action's id, if any. */
export const actionIdProblem = (id: ActionId): Problem => runIdProblem(id) ?? requiredName("action_id.name", id.name)

/** The problem with the identity of a cluster and namespace, if any. */
export const sourceProblem = (source: string): Problem => requiredName("source", source)

const originProblem = (origin: Origin | undefined): Problem =>
  origin &&
  (sourceProblem(origin.source) ?? requiredName("origin.name", origin.name) ?? requiredName("origin.uid", origin.uid))

const statusProblem = (status: StatusReport): Problem =>
  (status.phase === "UNSPECIFIED" ? "status.phase is required" : undefined) ??
  count("status.attempts", status.attempts) ??
  (isCacheStatus(status.cacheStatus ?? 0)
    ? undefined
    : `status.cache_status ${status.cacheStatus} is not a cache status`) ??
  time("status.start_time", status.startedAt) ??
  time("status.end_time", status.endedAt)

/** The problem with an update, if any. */
export const updateProblem = ({ id, origin, status }: ActionUpdate): Problem =>
  actionIdProblem(id) ?? statusProblem(status) ?? originProblem(origin)

/** The problem with a record, if any. */
export const recordProblem = ({ id, origin, parent, spec, status, subject }: ActionRecord): Problem =>
  actionIdProblem(id) ??
  optionalName("parent", parent) ??
  optionalName("subject", subject) ??
  (status && statusProblem(status)) ??
  originProblem(origin) ??
  (spec.case === "trace"
    ? (phaseProblem("trace.phase", spec.value.phase) ??
      time("trace.start_time", millisOf(spec.value.startTime)) ??
      time("trace.end_time", millisOf(spec.value.endTime)))
    : undefined)

/** The problem with an executor's event, if any. */
export const eventProblem = (event: EventHead): Problem =>
  actionIdProblem(actionIdOf(event.id)) ??
  phaseProblem("phase", event.phase) ??
  count("attempt", event.attempt) ??
  count("version", event.version) ??
  time("updated_time", millisOf(event.updatedTime)) ??
  time("reported_time", millisOf(event.reportedTime))
