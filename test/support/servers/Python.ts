import { Effect } from "effect"
import * as Fs from "node:fs"
import * as Path from "node:path"
import { attempt, run, type RunOptions, ServerError, temporaryDirectory } from "./Process.js"
import { cacheDirectory } from "./Tools.js"

/** The release of Flyte's SDK that tests use. It pins `flyteidl2` in turn. */
const FLYTE_VERSION = "2.12.1"

const interpreterIn = (environment: string) => Path.join(environment, "bin/python")

/** Installs beside the target and renames, so that test files may race, and a broken install is never used. */
const install = (target: string) =>
  Effect.gen(function* () {
    const draft = `${target}.${process.pid}`
    yield* Effect.addFinalizer(() => Effect.promise(() => Fs.promises.rm(draft, { recursive: true, force: true })))
    yield* Effect.mapError(
      run("python3", ["-m", "venv", draft]),
      ({ message }) => new ServerError({ message: `Python 3.10 or later is needed, with venv. ${message}` })
    )
    const pipInstall = ["-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
    yield* run(interpreterIn(draft), [...pipInstall, `flyte==${FLYTE_VERSION}`])
    yield* attempt(`create ${target}`, () => Fs.promises.rename(draft, target)).pipe(
      Effect.catchIf(
        () => Fs.existsSync(target),
        () => Effect.void
      )
    )
  }).pipe(Effect.scoped)

/** A Python that has Flyte's SDK from PyPI, which is installed into the cache on first use. */
export const interpreter = Effect.gen(function* () {
  const target = Path.join(cacheDirectory(), `python-flyte-${FLYTE_VERSION}`)
  if (!Fs.existsSync(target)) yield* install(target)
  return interpreterIn(target)
})

/** How to run that Python for the scope: without the SDK's telemetry, and blind to the user's own Flyte settings. */
export const sandbox = Effect.gen(function* () {
  const home = yield* temporaryDirectory("python")
  const inherited = Object.keys(process.env).filter((name) => /^(_?FLYTE|_?UNION|UCTL|_U_|_F_|FORCE_COLOR)/.test(name))
  const options: RunOptions = {
    cwd: home,
    env: {
      ...Object.fromEntries(inherited.map((name) => [name, undefined])),
      FLYTE_DISABLE_SENTRY: "true",
      HOME: home,
      PYTHON_KEYRING_BACKEND: "keyring.backends.null.Keyring",
      PYTHONUNBUFFERED: "1",
      COLUMNS: "250"
    }
  }
  return { command: yield* interpreter, home, options }
})

/** The path of one of the tests' Python scripts. */
export const script = (name: string) => Path.join(import.meta.dirname, "../../cluster/sdk", name)

/** The path of a `FileDescriptorSet` of the run services, as Python's `flyteidl2` has them. It lasts for the scope. */
export const protoset = Effect.gen(function* () {
  const { command, home, options } = yield* sandbox
  const path = Path.join(home, "flyteidl2.protoset")
  yield* run(command, [script("protoset.py"), path], options)
  return path
})
