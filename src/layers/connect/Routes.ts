import { compressionGzip, connectNodeAdapter } from "@connectrpc/connect-node"
import { Effect, type Scope } from "effect"
import { EventsProxyService } from "../../domain/idl/flyteidl2/workflow/events_proxy_service_pb.js"
import { InternalRunService } from "../../domain/idl/flyteidl2/workflow/internal_run_service_pb.js"
import { RunService as FlyteRunService } from "../../domain/idl/flyteidl2/workflow/run_service_pb.js"
import { RecorderService } from "../../domain/idl/flyterecorder/v1/recorder_pb.js"
import { Limits } from "../../domain/Limits.js"
import type { RunQueries } from "../../services/RunQueries.js"
import { RunService } from "../../services/RunService.js"
import type { NodeRequest, NodeResponse } from "../http/Route.js"
import { makeBridge } from "./Bridge.js"
import * as DirectCalls from "./DirectCalls.js"
import { readRoutes } from "./ReadRoutes.js"
import { directWrites, writeRoutes } from "./WriteRoutes.js"

/** A request listener for `node:http` and `node:http2` servers. */
export type NodeHandlerFn = (request: NodeRequest, response: NodeResponse) => void

/** A smaller reply fits a few packets, so compressing it would only cost time. */
const compressMinBytes = 16 * 1024

const permissions = new Map<string, "read" | "write">([
  [FlyteRunService.typeName, "read"],
  [InternalRunService.typeName, "write"],
  [EventsProxyService.typeName, "write"],
  [RecorderService.typeName, "write"]
])

/** What a caller needs to reach this path; nothing if the path is not one of the handler's. */
export const permissionFor = (path: string): "read" | "write" | undefined =>
  permissions.get(path.split("/", 2)[1] ?? "")

/**
 * Serves every RPC over Connect and gRPC. It checks no access: see `permissionFor`. Closing the scope ends open
 * streams with `unavailable`, so close it before waiting for a server's connections to finish.
 */
export const makeHandler: Effect.Effect<NodeHandlerFn, never, RunService | RunQueries | Scope.Scope> = Effect.gen(
  function* () {
    const bridge = yield* makeBridge
    const runs = yield* RunService
    const addReads = yield* readRoutes
    const answerDirectly = yield* DirectCalls.make(directWrites(runs))
    const answer = connectNodeAdapter({
      routes: (router) => {
        addReads(router)
        writeRoutes(router, bridge, runs)
      },
      // Node's Brotli compresses at its slowest setting, and every Flyte client has gzip.
      acceptCompression: [compressionGzip],
      compressMinBytes,
      readMaxBytes: Limits.requestBytes
    })
    return (request, response) => answerDirectly(request, response) || answer(request, response)
  }
)
