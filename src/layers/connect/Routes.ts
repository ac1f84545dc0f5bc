import { Effect, type Scope } from "effect"
import { EventsProxyService } from "../../domain/idl/flyteidl2/workflow/events_proxy_service_pb.js"
import { InternalRunService } from "../../domain/idl/flyteidl2/workflow/internal_run_service_pb.js"
import { RunService as FlyteRunService } from "../../domain/idl/flyteidl2/workflow/run_service_pb.js"
import { RecorderService } from "../../domain/idl/flyterecorder/v1/recorder_pb.js"
import { RunQueries } from "../../services/RunQueries.js"
import { RunService } from "../../services/RunService.js"
import * as Dispatch from "./Dispatch.js"
import { readRoutes } from "./ReadRoutes.js"
import { writeRoutes } from "./WriteRoutes.js"

const permissions = new Map<string, "read" | "write">([
  [FlyteRunService.typeName, "read"],
  [InternalRunService.typeName, "write"],
  [EventsProxyService.typeName, "write"],
  [RecorderService.typeName, "write"]
])

/** What a caller needs to reach this path; nothing if the path is not one of the handler's. */
export const permissionFor = (path: string): "read" | "write" | undefined =>
  permissions.get(path.slice(1, path.indexOf("/", 1)))

/**
 * Serves every RPC over Connect and gRPC. It checks no access: see `permissionFor`. Closing the scope ends open
 * streams with `unavailable`, so close it before waiting for a server's connections to finish.
 */
export const makeHandler: Effect.Effect<Dispatch.Handler, never, RunService | RunQueries | Scope.Scope> =
  Effect.flatMap(Effect.all([RunService, RunQueries]), ([runs, queries]) =>
    Dispatch.make([...readRoutes(runs, queries), ...writeRoutes(runs)])
  )
