import { expect } from "@effect/vitest"
import { Effect, Redacted } from "effect"
import { delimiter, dirname, join } from "node:path"
import * as ConnectClient from "../../src/layers/connect/ConnectClient.js"
import { actionId, taskRecord } from "../support/Records.js"
import * as Process from "../support/servers/Process.js"

/** A clone of the last commit, in a folder that goes with the scope. Uncommitted changes are not tested. */
export const cleanCheckout = Effect.tap(Process.temporaryDirectory("checkout"), (folder) =>
  Process.run("git", ["clone", "--quiet", join(import.meta.dirname, "../.."), folder])
)

/** The environment of a user whose `node` is this one, without what the outer `npm run` set about its own project. */
export const environmentOf = (node: string) => ({
  ...Object.fromEntries(
    Object.keys(process.env)
      .filter((name) => /^npm_(package|lifecycle|config_local_prefix)/.test(name))
      .map((name) => [name, undefined])
  ),
  PATH: [dirname(node), ...process.env.PATH.split(delimiter).filter((folder) => !folder.includes("node_modules"))].join(
    delimiter
  ),
  NODE_ENV: undefined,
  NODE_PATH: undefined,
  npm_config_prefer_offline: "true",
  npm_config_audit: "false"
})

const connect = (url: string, token?: string) =>
  ConnectClient.make({ url, token: Effect.succeed(token && Redacted.make(token)) })

/** Records a finished action. */
export const record = (url: string, token?: string) =>
  Effect.flatMap(connect(url, token), (runs) => runs.record(taskRecord(actionId(), { status: { phase: "SUCCEEDED" } })))

/** Expects the action of `record`. */
export const expectRecorded = (url: string, token?: string) =>
  Effect.flatMap(connect(url, token), (runs) => runs.get(actionId())).pipe(
    Effect.map(({ phase }) => expect(phase).toBe("SUCCEEDED"))
  )
