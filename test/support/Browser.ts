import { Effect } from "effect"
import { pathToFileURL } from "node:url"
import { chromium } from "playwright-core"
import { apiRoutes } from "../../src/layers/http/RecorderServer.js"
import * as Server from "../../src/layers/http/Server.js"
import { pageRoutes } from "../../src/layers/page/Page.js"
import { operatorRoutes } from "../../src/layers/telemetry/Routes.js"
import { commandPath } from "./Recorder.js"
import * as Process from "./servers/Process.js"

/** Starts the `chromium` on PATH, with none of its own traffic. */
export const launchChromium = async () => {
  const executablePath = (await Effect.runPromise(Process.run("which", ["chromium"]))).trim()
  const args = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
  return chromium.launch({ executablePath, args })
}

/** Serves the built page, the API and `/status` on a free loopback port, from the services at hand. */
export const servePage = (access: Server.Options["access"] = {}) =>
  Effect.all([apiRoutes, operatorRoutes, pageRoutes(new URL("page/", pathToFileURL(commandPath())))]).pipe(
    Effect.flatMap((routes) => Server.make({ routes: routes.flat(), port: 0, access }))
  )
