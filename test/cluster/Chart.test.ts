import { describe, expect, it } from "@effect/vitest"
import { Effect } from "effect"
import { chmodSync, chownSync, readFileSync, statSync } from "node:fs"
import * as Https from "node:https"
import { join } from "node:path"
import { RunService } from "../../src/domain/idl/flyteidl2/workflow/run_service_pb.js"
import { phaseOf } from "../../src/domain/Phase.js"
import { taskAction } from "../../src/layers/memory/TaskActionBuilder.js"
import { writeCertificate } from "../layers/http/Certificate.js"
import { chart, helm, helmWorld, minimalValues, objectsIn } from "../support/Helm.js"
import * as Recorder from "../support/Recorder.js"
import * as KubeClient from "../support/servers/KubeClient.js"
import * as Postgres from "../support/servers/Postgres.js"
import * as Process from "../support/servers/Process.js"
import { freshDatabase, servers } from "../support/servers/Shared.js"

const render = (values) =>
  Effect.map(helm(["template", "flyte-recorder", chart], { ...minimalValues, ...values }), objectsIn)
const clients = [{ namespaceSelector: { matchLabels: { "kubernetes.io/metadata.name": "edge" } } }]
const until = (read, holds) =>
  Process.eventually(
    Effect.filterOrFail(read, holds, (seen) => new Error(JSON.stringify(seen))),
    "60 seconds"
  )
const untilPhase = (database, name, phase) =>
  until(
    Postgres.query(database, "select phase from actions where name = $1", [name]),
    ([row]) => phaseOf(row?.phase) === phase
  )
const untilReceipt = (taskActions, name) =>
  until(taskActions.get(name), ({ metadata }) => metadata.labels["flyte-recorder/recorded-uid"] === metadata.uid)

const call = (url, path, token?) =>
  Effect.promise(() =>
    fetch(url + path, {
      method: "POST",
      body: "{}",
      headers: { "content-type": "application/json", ...(token && { authorization: `Bearer ${token}` }) }
    })
  )

const answersOverTls = (ca) => (url) =>
  Effect.async((resume) => {
    Https.get(url, { ca }, (response) =>
      resume(response.resume().statusCode === 200 ? Effect.void : Effect.fail(response.statusCode))
    ).on("error", (error) => resume(Effect.fail(error)))
  })

const certificate = Effect.map(Process.temporaryDirectory("tls"), (folder) => ({
  folder,
  ...writeCertificate(folder, "test")
}))

describe("rendering", () => {
  it.live.each(["values.yaml", "values-service.yaml", "values-watcher.yaml"])("%s passes a strict lint", (file) =>
    Effect.map(helm(["lint", "--strict", chart, "--values", join(chart, file)], minimalValues), (output) =>
      expect(output).toContain("0 chart(s) failed")
    )
  )

  it.live.each([
    [{ database: {} }, "No database. Set database.existingSecret"],
    [{ image: {} }, "Set image.repository"],
    [{ database: { fromFlyte: "flyte" } }, "found no database in ConfigMap default/flyte-config"],
    [{ watcher: { receipt: "flyte" } }, "The delete guard needs watcher.receipt=own"],
    [{ mode: "watcher" }, "needs runService.url"],
    [{ ingress: { enabled: true } }, "Flyte's clients do not have the read token"],
    [{ serviceMonitor: { enabled: true } }, "The NetworkPolicy admits nobody"],
    [{ watcher: { sweepInterval: "soon" } }, "sweepInterval"],
    [{ replicaCount: 3 }, "replicaCount"]
  ])("refuses %j, and says why", ([values, reason]) =>
    Effect.map(Effect.flip(render(values)), ({ message }) => expect(message).toContain(reason))
  )

  it.live("gives the chart the package's version, two replicas, no service links and a closed network", () =>
    Effect.map(render({}), ({ Deployment, NetworkPolicy }) => {
      const { version } = JSON.parse(readFileSync(join(chart, "../../package.json"), "utf8"))
      const containers = [
        { image: `example.com/recorder:${version}`, securityContext: { readOnlyRootFilesystem: true } }
      ]
      expect(Deployment.spec).toMatchObject({
        replicas: 2,
        template: { spec: { enableServiceLinks: false, containers } }
      })
      expect([NetworkPolicy.spec.policyTypes, NetworkPolicy.spec.ingress]).toEqual([["Ingress"], undefined])
    })
  )

  it.live("scrapes with the read token of an existing Secret, and generates none", () =>
    Effect.map(
      render({ serviceMonitor: { enabled: true }, networkPolicy: { from: clients }, auth: { existingSecret: "mine" } }),
      ({ Secret, Service, ServiceMonitor }) => {
        expect(ServiceMonitor.spec.endpoints).toMatchObject([
          { port: Service.spec.ports[0].name, authorization: { credentials: { name: "mine", key: "read" } } }
        ])
        expect(Service.metadata.labels).toMatchObject(ServiceMonitor.spec.selector.matchLabels)
        expect(Secret).toBeUndefined()
      }
    )
  )
})

describe("on an API server", () => {
  const test = (title, body) =>
    it.scopedLive(title, () => Effect.flatMap(helmWorld, (world) => Effect.gen(() => body(world))))
  const withDatabase = (world) => Effect.tap(freshDatabase, (url) => world.createSecret("db", { url }))

  test("the default records, labels, and closes a vanished action, with its account's rights and its tokens", function* (world) {
    const database = yield* withDatabase(world)
    const { taskActions } = world.flyte
    const release = yield* world.install()
    const recorder = yield* release.start()
    yield* taskActions.createAll([
      taskAction({ phase: "SUCCEEDED" }),
      taskAction({ name: "gone", parent: "a0", phase: "RUNNING" })
    ])
    yield* Effect.all([
      untilPhase(database, "a0", "SUCCEEDED"),
      untilPhase(database, "gone", "RUNNING"),
      untilReceipt(taskActions, "run1-a0")
    ])
    yield* Effect.all([recorder.stop, taskActions.delete("run1-a0"), taskActions.delete("run1-gone"), recorder.restart])
    yield* untilPhase(database, "gone", "ABORTED")

    const { read, write } = yield* world.tokens
    const answers = yield* Effect.forEach([undefined, write, read], (token) =>
      call(recorder.url, `/${RunService.typeName}/ListRuns`, token)
    )
    expect(answers.map(({ status }) => status)).toEqual([401, 403, 200])
    expect(release.notes).not.toContain(read)
  })

  test("the account may do nothing else, and may patch only with receipts", function* (world) {
    yield* withDatabase(world)
    const { namespace, taskActions } = world.flyte
    yield* taskActions.create(taskAction({ phase: "RUNNING" }))
    const { token } = yield* (yield* world.install()).inputs()
    const { request } = yield* KubeClient.make({ ...(yield* servers).apiServer, token })
    const path = KubeClient.taskActionsPath(namespace)
    const patch = request("PATCH", `${path}/run1-a0`, {})
    yield* Process.eventually(
      Effect.all([patch, request("GET", path), request("GET", `/api/v1/namespaces/${namespace}`)])
    )
    for (const [method, target, body] of [
      ["DELETE", `${path}/run1-a0`],
      ["POST", path, {}],
      ["PUT", `${path}/run1-a0`, {}],
      ["PATCH", `${path}/run1-a0/status`, {}],
      ["GET", KubeClient.taskActionsPath()],
      ["GET", KubeClient.taskActionsPath(world.namespace)],
      ["GET", "/api/v1/namespaces"],
      ["GET", world.core],
      ["PATCH", `/api/v1/namespaces/${namespace}`, {}],
      ["GET", `/api/v1/namespaces/${namespace}/pods`],
      ["GET", `${world.core}/secrets/db`]
    ]) {
      expect((yield* Effect.flip(request(method, target, body))).status, `${method} ${target}`).toBe(403)
    }
    yield* world.install({ watcher: { receipt: "none" }, guard: { enabled: false } })
    expect((yield* Process.eventually(Effect.flip(patch))).status).toBe(403)
  })

  test("an upgrade keeps the tokens, and uninstalling removes every object", function* (world) {
    yield* world.install({ migrate: { enabled: true } })
    const tokens = yield* world.tokens
    const release = yield* world.install({ migrate: { enabled: true }, image: { ...minimalValues.image, tag: "next" } })
    expect(yield* world.tokens).toEqual(tokens)
    expect(new Set([tokens.read, tokens.write]).size).toBe(2)

    const selector = `?labelSelector=app.kubernetes.io/name=flyte-recorder`
    const remaining = Effect.forEach(Object.values(release.objects), ({ apiVersion, kind, metadata }) => {
      const plural = `${kind.toLowerCase().replace(/y$/, "ie")}s`
      const scope = metadata.namespace ? `/namespaces/${metadata.namespace}` : ""
      const path = `/${apiVersion === "v1" ? "api" : "apis"}/${apiVersion}${scope}/${plural}${selector}`
      const isOurs = (item) => item.metadata.annotations["meta.helm.sh/release-namespace"] === world.namespace
      return Effect.map(world.client.request("GET", path), ({ items }) => items.filter(isOurs).map(() => kind))
    }).pipe(Effect.map((kinds) => kinds.flat()))
    expect(yield* remaining).toEqual(Object.keys(release.objects))
    yield* release.uninstall
    expect(yield* remaining).toEqual([])
  })

  test("the pods pass the restricted standard, the Job migrates, and the ingress takes only reads that are served", function* (world) {
    yield* withDatabase(world)
    const release = yield* world.install({
      migrate: { enabled: true },
      ingress: { enabled: true },
      auth: { insecureNoAuth: true },
      networkPolicy: { from: clients }
    })
    const { Deployment, Ingress, Job, Service } = release.objects
    const admit = (spec) =>
      world.client.request("POST", `${world.core}/pods?dryRun=All`, { metadata: { name: "pod" }, spec })
    yield* Effect.all([admit(Deployment.spec.template.spec), admit(Job.spec.template.spec)])
    expect((yield* Effect.flip(admit({ ...Job.spec.template.spec, securityContext: {} }))).message).toContain(
      "restricted"
    )
    expect(Deployment.spec.template.metadata.labels).toMatchObject(Service.spec.selector)
    expect(Job.spec.template.metadata.labels).not.toMatchObject(Service.spec.selector)

    const { args, env } = yield* release.inputs(Job.spec.template.spec)
    expect(yield* Recorder.run(args, { env })).toMatchObject({ code: 0, output: expect.stringContaining("up to date") })

    const { url } = yield* release.start()
    const paths = Ingress.spec.rules[0].http.paths.map(({ path }) => path)
    expect(paths).toHaveLength(12)
    for (const path of paths) {
      const method = RunService.methods.find(({ name }) => path === `/${RunService.typeName}/${name}`)
      expect(method?.name, path).toMatch(/^(Get|List|Watch)/)
      if (method.methodKind === "unary") expect([200, 400], path).toContain((yield* call(url, path)).status)
    }
  })

  test("the watcher alone reports to the run service alone, over TLS", function* (world) {
    const database = yield* withDatabase(world)
    const { ca, keyFile } = yield* certificate
    yield* world.createSecret("tls", { "tls.crt": ca, "tls.key": yield* Process.readFile(keyFile), "ca.crt": ca })
    const service = yield* world.install({ tls: { existingSecret: "tls" } }, { file: "values-service.yaml" })
    const { url } = yield* service.start(answersOverTls(ca))
    const watcher = yield* world.install(
      { database: {}, runService: { url, caSecret: "tls" } },
      { file: "values-watcher.yaml", name: "watcher" }
    )
    yield* Effect.all([watcher.start(), world.flyte.taskActions.create(taskAction({ phase: "FAILED" }))])
    yield* Effect.all([untilPhase(database, "a0", "FAILED"), untilReceipt(world.flyte.taskActions, "run1-a0")])

    expect([service.objects.Role, service.objects.ValidatingAdmissionPolicy, (yield* service.inputs()).token]).toEqual([
      undefined,
      undefined,
      undefined
    ])
    const admitted = service.objects.NetworkPolicy.spec.ingress[0].from[0].podSelector.matchLabels
    expect(watcher.objects.Deployment.spec.template.metadata.labels).toMatchObject(admitted)
  })

  test("the database comes from Flyte's own configuration or from a password alone, and its certificate is verified", function* (world) {
    const password = "p@ss word/+%#"
    const { ca, certFile, folder, keyFile } = yield* certificate
    const rules = "host all postgres 127.0.0.1/32 trust\nhostssl all flyte 127.0.0.1/32 scram-sha-256\n"
    const hba = yield* Process.writeFile(join(folder, "hba.conf"), rules)
    const postgres = yield* Postgres.start()
    const [{ data_directory }] = yield* Postgres.query(postgres.url, "show data_directory")
    const { gid, uid } = statSync(data_directory)
    chmodSync(keyFile, 0o600)
    for (const path of [folder, hba, keyFile]) chownSync(path, uid, gid)
    for (const statement of [
      `create role flyte login password '${password}'`,
      "create database flyte owner flyte",
      ...Object.entries({ ssl: "on", ssl_cert_file: certFile, ssl_key_file: keyFile, hba_file: hba }).map(
        ([name, value]) => `alter system set ${name} = '${value}'`
      )
    ]) {
      yield* Postgres.query(postgres.url, statement)
    }
    yield* postgres.restart

    const address = { host: Process.LOOPBACK, port: postgres.port, dbname: "flyte", username: "flyte" }
    const flyteFile = (settings) => JSON.stringify({ runs: { database: { postgres: settings } } })
    const data = {
      "000-core.yaml": "logger: {}",
      "002-database.yaml": flyteFile({ ...address, host: "postgres", options: "sslmode=require connect_timeout=5" })
    }
    yield* Effect.all([
      world.client.request("POST", `${world.core}/configmaps`, { metadata: { name: "flyte-config" }, data }),
      world.createSecret("flyte-config-secret", { "012-database-secrets.yaml": flyteFile({ password }) }),
      world.createSecret("password", { password }),
      world.createSecret("ca", { "ca.crt": ca }),
      world.createSecret("other-ca", { "ca.crt": (yield* certificate).ca })
    ])
    const migration = (database) =>
      Effect.flatMap(world.install({ database, migrate: { enabled: true } }), ({ inputs, objects }) =>
        inputs(objects.Job.spec.template.spec)
      )

    // A host name does not resolve here, and the chart refuses Flyte's loopback address.
    const copied = yield* migration({ fromFlyte: "flyte" })
    const url = copied.env.FLYTE_RECORDER_DATABASE_URL
    expect(url).toContain(`@postgres:${postgres.port}/flyte?sslmode=require&connect_timeout=5`)
    const env = { FLYTE_RECORDER_DATABASE_URL: url.replace("@postgres:", `@${Process.LOOPBACK}:`) }
    expect(yield* Recorder.run(copied.args, { env })).toMatchObject({ code: 0 })

    const migrateWith = (caSecret) =>
      Effect.flatMap(migration({ ...address, existingSecret: "password", caSecret }), ({ args, env }) =>
        Recorder.run(args, { env })
      )
    expect(yield* migrateWith("ca")).toMatchObject({ code: 0 })
    expect(yield* migrateWith("other-ca")).toMatchObject({ code: 2, output: expect.stringContaining("certificate") })
  })
})
