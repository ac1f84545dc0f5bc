import { Effect } from "effect"
import * as Fs from "node:fs"
import * as Os from "node:os"
import * as Path from "node:path"
import { run, ServerError } from "./Process.js"

const DEBIAN_POSTGRES = "/usr/lib/postgresql"

/** Where installed programs are kept between runs. */
export const cacheDirectory = () =>
  Path.join(process.env.XDG_CACHE_HOME || Path.join(Os.homedir(), ".cache"), "flyte-recorder")

const findIn = (directories: ReadonlyArray<string>, program: string, advice: string) =>
  Effect.suspend(() => Effect.fromNullable(directories.map((bin) => Path.join(bin, program)).find(Fs.existsSync))).pipe(
    Effect.mapError(() => new ServerError({ message: `${program} was not found. ${advice}` }))
  )

const searchPath = () => (process.env.PATH ?? "").split(Path.delimiter)

/**
 * The path of a program from conda-forge, which is installed into the cache on first use.
 * `spec` is the package and optionally its version, such as `nodejs=24`.
 */
export const condaProgram = (program: string, spec: string = program) =>
  Effect.gen(function* () {
    const prefix = Path.join(cacheDirectory(), spec.replace(/[^\w.-]/g, "-"))
    const installed = findIn([Path.join(prefix, "bin")], program, `conda-forge's ${spec} does not hold it.`)
    if (yield* Effect.isFailure(installed)) {
      const micromamba = yield* findIn(searchPath(), "micromamba", `It is needed to install ${program}.`)
      yield* run(micromamba, ["create", "-qy", "-p", prefix, "--override-channels", "-c", "conda-forge", spec])
    }
    return yield* installed
  })

const kubernetesProgram = (program: string, spec: string) =>
  Effect.suspend(() => {
    const assets = process.env.KUBEBUILDER_ASSETS
    return assets ? findIn([assets], program, `KUBEBUILDER_ASSETS names ${assets}.`) : condaProgram(program, spec)
  })

/** The path of etcd: from KUBEBUILDER_ASSETS, else conda-forge. */
export const etcd = kubernetesProgram("etcd", "etcd")

/** The path of kube-apiserver: from KUBEBUILDER_ASSETS, else conda-forge. */
export const kubeApiServer = kubernetesProgram("kube-apiserver", "kubernetes-server=1.34")

/** The path of a Postgres program: from Debian's newest installed server, else PATH. */
export const postgresProgram = (program: string) =>
  Effect.suspend(() => {
    const versions = Fs.existsSync(DEBIAN_POSTGRES) ? Fs.readdirSync(DEBIAN_POSTGRES) : []
    const debian = versions.sort((a, b) => Number(b) - Number(a)).map((name) => Path.join(DEBIAN_POSTGRES, name, "bin"))
    return findIn([...debian, ...searchPath()], program, "Install Postgres, for example: apt-get install postgresql")
  })
