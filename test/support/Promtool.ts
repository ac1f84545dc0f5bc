import { Effect } from "effect"
import { existsSync } from "node:fs"
import { join } from "node:path"
import { run, temporaryDirectory } from "./servers/Process.js"
import { cacheDirectory } from "./servers/Tools.js"

/** conda-forge's prometheus has no promtool. Debian's has, and is only unpacked, so that no service is installed. */
const fromDebian = Effect.gen(function* () {
  const folder = join(cacheDirectory(), "prometheus-deb")
  const path = join(folder, "usr/bin/promtool")
  if (existsSync(path)) return path
  const unpack = 'apt-get download prometheus && mkdir -p "$0" && dpkg -x prometheus_*.deb "$0"'
  yield* run("sh", ["-c", unpack, folder], { cwd: yield* temporaryDirectory("promtool") })
  return path
}).pipe(Effect.scoped)

/** promtool: from PATH, else from Debian's package, for which apt's lists must be present. */
export const promtoolPath = Effect.orElse(Effect.as(run("promtool", ["--version"]), "promtool"), () => fromDebian)
