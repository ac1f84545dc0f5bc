import { expect, it } from "@effect/vitest"
import { Effect } from "effect"
import { chmodSync, readdirSync, writeFileSync } from "node:fs"
import { join } from "node:path"
import { writeCertificate } from "../layers/http/Certificate.js"
import * as Process from "../support/servers/Process.js"
import { freshDatabase } from "../support/servers/Shared.js"
import { condaProgram } from "../support/servers/Tools.js"
import { cleanCheckout, expectRecorded, record } from "./Checkout.js"
import * as Dockerfile from "./Dockerfile.js"

const toItsEnd = (command) =>
  Effect.flatMap(Process.spawn(command), ({ exited, output }) => Effect.all({ code: exited, output }))

it.scopedLive("the image serves without root or a writable root folder, keeps its data, and stops cleanly", () =>
  Effect.gen(function* () {
    const image = yield* Dockerfile.build(yield* cleanCheckout)
    const inContainer = yield* Dockerfile.container(image)
    const main = [...image.ENTRYPOINT, ...image.CMD]
    expect(image.USER).toMatch(/^[1-9]\d*:\d+$/)
    expect(image.EXPOSE).toBe(image.env.FLYTE_RECORDER_PORT)
    expect(readdirSync(join(image.root, "app/node_modules"))).not.toContain("effect")
    const write = ["node", "-e", "fs.writeFileSync('../app/file', '')"]
    expect((yield* toItsEnd(inContainer(write))).output).toContain("EACCES")

    const secrets = yield* Process.temporaryDirectory("secrets")
    const { certFile, keyFile } = writeCertificate(secrets, "container")
    writeFileSync(join(secrets, "token"), "secret")
    chmodSync(secrets, 0o755)
    const port = yield* Process.freePort
    const url = `http://${Process.LOOPBACK}:${port}`
    const settings = {
      FLYTE_RECORDER_HOST: Process.LOOPBACK,
      FLYTE_RECORDER_PORT: String(port),
      FLYTE_RECORDER_READ_TOKEN_FILE: join(secrets, "token"),
      FLYTE_RECORDER_WRITE_TOKEN_FILE: join(secrets, "token")
    }
    const health = (env) => Effect.scoped(Effect.map(toItsEnd(inContainer(image.HEALTHCHECK, env)), ({ code }) => code))
    const start = (env) =>
      Process.serve(
        inContainer(main, env),
        Effect.filterOrFail(health(env), (code) => code === 0)
      )

    const withoutToken = yield* toItsEnd(inContainer(main, { FLYTE_RECORDER_PORT: String(port) }))
    expect(withoutToken).toMatchObject({ code: 2, output: expect.stringContaining("is not a loopback address") })

    const embedded = yield* start(settings)
    yield* Effect.all([record(url, "secret"), Process.answersOk(`${url}/`)])
    const child = yield* embedded.child
    yield* child.signal("SIGTERM")
    expect([yield* child.exited, yield* health(settings)]).toEqual([0, 1])
    yield* Effect.all([embedded.restart, expectRecorded(url, "secret"), embedded.stop])

    const tls = { FLYTE_RECORDER_TLS_CERT_FILE: certFile, FLYTE_RECORDER_TLS_KEY_FILE: keyFile }
    yield* start({ ...settings, ...tls, FLYTE_RECORDER_DATABASE_URL: yield* freshDatabase })
    expect(yield* health(settings)).toBe(1)
  })
)

it.scopedLive("the compose file needs a password, and publishes only the recorder, on loopback", () =>
  Effect.gen(function* () {
    const [cwd, compose] = [yield* cleanCheckout, yield* condaProgram("docker-compose")]
    const config = (password) =>
      Process.run(compose, ["config", "--format=json"], { cwd, env: { POSTGRES_PASSWORD: password } })
    expect((yield* Effect.flip(config(undefined))).message).toContain("put a password in .env")
    const { postgres, recorder } = JSON.parse(yield* config("secret")).services
    expect(recorder).toMatchObject({ read_only: true, ports: [{ host_ip: Process.LOOPBACK, target: 8090 }] })
    expect([postgres.ports, recorder.environment.PGPASSWORD]).toEqual([
      undefined,
      postgres.environment.POSTGRES_PASSWORD
    ])
  })
)
