/** Runs a Dockerfile's instructions with no engine. Each stage is a folder that stands for its root. */
import { Effect } from "effect"
import { cpSync, mkdirSync, readFileSync, statSync } from "node:fs"
import { basename, dirname, join, posix } from "node:path"
import * as Process from "../support/servers/Process.js"
import { condaProgram } from "../support/servers/Tools.js"
import { environmentOf } from "./Checkout.js"

const linesOf = (file: string) =>
  readFileSync(file, "utf8")
    .replaceAll("\\\n", "")
    .split("\n")
    .filter((line) => line !== "" && !line.startsWith("#"))

/** The build context. Only an allow list of top-level names is understood. */
const contextOf = (checkout: string) =>
  Effect.tap(Process.temporaryDirectory("context"), (context) => {
    const [first, ...allowed] = linesOf(join(checkout, ".dockerignore"))
    if (first !== "*" || !allowed.every((line) => /^![\w.-]+$/.test(line)))
      throw new Error(".dockerignore is no allow list")
    for (const line of allowed) cpSync(join(checkout, line.slice(1)), join(context, line.slice(1)), { recursive: true })
  })

/** conda-forge's Node of the same major version stands for the base image. */
const stageFrom = (image: string) =>
  Effect.gen(function* () {
    const [, major] = /^node:(\d+)-slim$/.exec(image)
    const root = yield* Process.temporaryDirectory("stage")
    const node = yield* condaProgram("node", `nodejs=${major}`)
    return { root, node, workdir: "/", env: {}, owners: {}, volumes: [] }
  })

/** Gives the last stage: its folder, and what its instructions declared. An unknown instruction is an error. */
export const build = (checkout: string) =>
  Effect.gen(function* () {
    const context = yield* contextOf(checkout)
    const stages = {}
    let stage
    for (const line of linesOf(join(checkout, "Dockerfile"))) {
      const [instruction, ...words] = line.split(/\s+/)
      const rest = line.slice(instruction.length + 1)
      const flag = (name) => words.find((word) => word.startsWith(`--${name}=`))?.split("=")[1]
      const inStage = (path) => join(stage.root, posix.resolve(stage.workdir, path))
      switch (instruction) {
        case "FROM":
          stage = stages[words[2]] = yield* stageFrom(words[0])
          break
        case "WORKDIR":
          stage.workdir = rest
          mkdirSync(inStage("."), { recursive: true })
          break
        case "COPY": {
          const sources = words.filter((word) => !word.startsWith("--"))
          const target = sources.pop()
          for (const source of sources.map((path) => join(flag("from") ? stages[flag("from")].root : context, path))) {
            const isIntoFolder = statSync(source).isFile() && target.endsWith("/")
            cpSync(source, join(inStage(target), isIntoFolder ? basename(source) : ""), { recursive: true })
          }
          stage.owners[target] = flag("chown")
          break
        }
        case "RUN":
          yield* Process.run("sh", ["-c", rest], {
            cwd: inStage("."),
            env: { ...environmentOf(stage.node), ...stage.env }
          })
          break
        case "ENV":
          Object.assign(stage.env, Object.fromEntries(words.map((pair) => pair.split("="))))
          break
        case "VOLUME":
          stage.volumes.push(rest)
          break
        case "USER":
        case "EXPOSE":
          stage[instruction] = rest
          break
        case "HEALTHCHECK":
        case "ENTRYPOINT":
        case "CMD":
          stage[instruction] = JSON.parse(rest.slice(rest.indexOf("[")))
          break
        default:
          throw new Error(`${instruction} is not understood`)
      }
    }
    return stage
  })

/**
 * Gives what turns one of the image's commands into a process that can write to its volumes alone. Root runs it as the
 * image's USER; anyone else runs it as themselves, in folders that are made read-only.
 */
export const container = (image) =>
  Effect.gen(function* () {
    const inImage = (path) => join(image.root, path)
    const isRoot = process.getuid() === 0
    const [uid, gid] = isRoot ? image.USER.split(":").map(Number) : []
    // That user may not be able to reach the cache.
    yield* Process.run("cp", ["-a", dirname(dirname(image.node)), inImage("usr")])
    yield* Effect.acquireRelease(Process.run("chmod", ["-R", "a=rX", image.root]), () =>
      Effect.orDie(Process.run("chmod", ["-R", "u+w", image.root]))
    )
    for (const volume of image.volumes) {
      yield* Process.run("chmod", ["u+w", inImage(volume)])
      if (isRoot) yield* Process.run("chown", [image.owners[volume] ?? "0:0", inImage(volume)])
    }
    // conda-forge's OpenSSL has the cache's path built in.
    const base = {
      HOME: image.root,
      TMPDIR: image.root,
      NODE_PATH: undefined,
      OPENSSL_CONF: inImage("usr/ssl/openssl.cnf")
    }
    return ([program, ...args], env = {}): Process.Command => ({
      command: inImage(`usr/bin/${program}`),
      args: args.map((arg) => (arg.startsWith("/") ? inImage(arg) : arg)),
      cwd: inImage(image.workdir),
      env: { ...base, NODE_EXTRA_CA_CERTS: undefined, ...image.env, ...env },
      uid,
      gid
    })
  })
