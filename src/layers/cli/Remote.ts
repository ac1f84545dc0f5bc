import { FileSystem } from "@effect/platform"
import { Effect, Layer, Option } from "effect"
import { X509Certificate } from "node:crypto"
import type { RunService } from "../../services/RunService.js"
import * as ConnectClient from "../connect/ConnectClient.js"
import { clientToken } from "../http/TokenFile.js"
import * as RpcRunService from "../rpc/RpcRunService.js"
import { UsageError } from "./Exit.js"
import { Choice, HttpUrl, Text } from "./Flags.js"
import { type FlagValues, setting } from "./Setting.js"

/** How to reach a run service. */
export const remoteFlags = {
  runService: setting("run-service", HttpUrl, "The URL of a run service: flyte-recorder's, or Flyte's."),
  tokenFile: setting("run-service-token-file", Text, "A file with the bearer token. It may change while running."),
  caFile: setting(
    "run-service-ca-file",
    Text,
    "PEM certificates to trust for the run service, in place of the system's."
  )
}

/** The choice between the two clients. */
export const protocolFlag = setting(
  "run-service-protocol",
  Choice(["connect", "rpc"]),
  "connect, or rpc for @effect/rpc, which only flyte-recorder serves. Default: connect"
)

const readCertificates = (path: string) =>
  Effect.flatMap(FileSystem.FileSystem, (files) => files.readFileString(path)).pipe(
    Effect.mapError(({ message }) => message),
    Effect.tap((text) =>
      Effect.try({ try: () => new X509Certificate(text), catch: () => `${path} holds no PEM certificate` })
    ),
    Effect.mapError((reason) => new UsageError({ message: `--run-service-ca-file: ${reason}` }))
  )

/** A client's options, with its files read. */
export const clientOptions = (url: string, flags: FlagValues<typeof remoteFlags>) =>
  Effect.all({
    url: Effect.succeed(url),
    token: Option.match(flags.tokenFile, {
      onNone: () => Effect.succeed(undefined),
      onSome: (path) => clientToken(path)
    }),
    ca: Option.match(flags.caFile, { onNone: () => Effect.succeed(undefined), onSome: readCertificates })
  })

/** The run service at `url`. */
export const remoteRunService = (
  url: string,
  flags: FlagValues<typeof remoteFlags>,
  protocol: "connect" | "rpc" = "connect"
): Layer.Layer<RunService, Effect.Effect.Error<ReturnType<typeof clientOptions>>, FileSystem.FileSystem> =>
  Layer.unwrapScoped(
    Effect.map(clientOptions(url, flags), protocol === "rpc" ? RpcRunService.layer : ConnectClient.layer)
  )
