import { Filter_Function, Sort_Direction } from "../../../domain/idl/flyteidl2/common/list_pb.js"
import type { ListRunsResponse } from "../../../domain/idl/flyteidl2/workflow/run_service_pb.js"
import { runService, timeoutMs } from "./Api.js"
import { sleep, type Source } from "./Feed.js"
import { phaseNamed } from "./Phases.js"
import type { Place } from "./Place.js"

const pageSize = 50

/** The shortest time between two reads of the list, however many runs change. */
const refreshMs = 1_000

/** A search is not sent while the user is typing. */
const typingMs = 150

/** The list's filters. Those that the place leaves empty are left out. */
export const filtersOf = ({ domain, phase, project, search, task }: Place) =>
  [
    { field: "run_name", function: Filter_Function.CONTAINS_CASE_INSENSITIVE, value: search },
    { field: "task_name", function: Filter_Function.CONTAINS_CASE_INSENSITIVE, value: task },
    { field: "project", function: Filter_Function.EQUAL, value: project },
    { field: "domain", function: Filter_Function.EQUAL, value: domain },
    { field: "phase", function: Filter_Function.EQUAL, value: phaseNamed(phase)?.toString() }
  ].flatMap(({ value, ...filter }) => (value?.trim() ? [{ ...filter, values: [value.trim()] }] : []))

/** A page of runs, newest first, and again after any run has changed. The server alone decides what is on it. */
export const runPages = (at: Place): Source<ListRunsResponse> =>
  async function* (signal) {
    const request = {
      limit: pageSize,
      token: at.page ?? "",
      filters: filtersOf(at),
      sortByFields: [{ key: "created_at", direction: Sort_Direction.DESCENDING }]
    }
    if (request.filters.length > 0) await sleep(typingMs)

    let isStale = true
    const watch = async () => {
      for await (const { runs } of runService.watchRuns({}, { signal })) isStale ||= runs.length > 0
      return "ended"
    }
    const watching = watch()
    // A failure surfaces in the race below, which the first read may never reach.
    watching.catch(() => {})
    do {
      if (!isStale) continue
      isStale = false
      yield await runService.listRuns({ request }, { signal, timeoutMs })
    } while ((await Promise.race([watching, sleep(refreshMs)])) !== "ended")
  }
