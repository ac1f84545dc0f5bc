import { Effect } from "effect"
import { mkdirSync, writeFileSync } from "node:fs"
import { join } from "node:path"
import * as Yaml from "yaml"
import * as Recorder from "./Recorder.js"
import type { KubeClient } from "./servers/KubeClient.js"
import * as Process from "./servers/Process.js"
import { freshNamespace } from "./servers/Shared.js"
import { condaProgram } from "./servers/Tools.js"

/** The chart's folder. */
export const chart = join(import.meta.dirname, "../../deploy/chart")

/** The least that the chart renders with. */
export const minimalValues = { image: { repository: "example.com/recorder" }, database: { existingSecret: "db" } }

/** Runs helm with these values, and gives what it printed. */
export const helm = (args: ReadonlyArray<string>, values?: object) =>
  Effect.gen(function* () {
    const home = yield* Process.temporaryDirectory("helm")
    const file = yield* Process.writeFile(join(home, "values.json"), JSON.stringify(values ?? {}))
    const program = yield* condaProgram("helm", "kubernetes-helm")
    const env = { HOME: home, KUBECONFIG: "" }
    return yield* Process.run(program, [...args, ...(values ? ["--values", file] : [])], { env })
  }).pipe(Effect.scoped)

/** The objects in helm's output, by kind. */
export const objectsIn = (manifest: string) =>
  Object.fromEntries(
    Yaml.parseAllDocuments(manifest).flatMap((document) =>
      document.get("kind") ? [[document.get("kind"), document.toJS()]] : []
    )
  )

/** Does a kubelet's work for one pod: a folder for each Secret volume, the environment, and its account's token. */
const podInputs = (client: KubeClient, namespace: string, pod) =>
  Effect.gen(function* () {
    const root = yield* Process.temporaryDirectory("pod")
    const [container] = pod.containers
    const secret = ({ key, name }) =>
      Effect.map(client.request("GET", `/api/v1/namespaces/${namespace}/secrets/${name}`), ({ data }) =>
        atob(data[key])
      )
    for (const { mountPath, name } of container.volumeMounts ?? []) {
      const { items, secretName } = pod.volumes.find((volume) => volume.name === name).secret
      mkdirSync(join(root, mountPath), { recursive: true })
      for (const { key, path } of items)
        writeFileSync(join(root, mountPath, path), yield* secret({ key, name: secretName }))
    }
    const localize = (text: string) =>
      text.replace(/(?<=^|=)\/etc\//, `${root}/etc/`).replace("0.0.0.0", Process.LOOPBACK)
    const env = { HOME: root, KUBECONFIG: "" }
    for (const { name, value, valueFrom } of container.env ?? []) {
      env[name] = valueFrom ? yield* secret(valueFrom.secretKeyRef) : localize(value)
    }
    let token: string | undefined
    if (pod.automountServiceAccountToken) {
      const path = `/api/v1/namespaces/${namespace}/serviceaccounts/${pod.serviceAccountName}/token`
      token = (yield* client.request("POST", path, { spec: {} })).status.token
      env.KUBECONFIG = yield* client.kubeconfig({ token })
    }
    return { args: container.args.map(localize), env, token }
  })

/** Starts a pod's command on a free loopback port, and waits for its readiness probe unless `ready` stands in. */
const startPod = ({ args, env }, pod, ready = Process.answersOk) =>
  Effect.gen(function* () {
    const [{ ports, readinessProbe }] = pod.containers
    const { path, scheme } = readinessProbe.httpGet
    const port = yield* Process.freePort
    const url = `${scheme.toLowerCase()}://${Process.LOOPBACK}:${port}`
    const moved = args.map((arg) => (arg === `--port=${ports[0].containerPort}` ? `--port=${port}` : arg))
    const command = { command: process.execPath, args: [Recorder.commandPath(), ...moved], env }
    return { ...(yield* Process.serve(command, ready(url + path))), url }
  })

/** One namespace for releases, which admits only restricted pods, and another for TaskActions. */
export const helmWorld = Effect.gen(function* () {
  const { client, kubeconfig, namespace } = yield* freshNamespace
  const flyte = yield* freshNamespace
  const labels = { "pod-security.kubernetes.io/enforce": "restricted" }
  yield* client.request("PATCH", `/api/v1/namespaces/${namespace}`, { metadata: { labels } })
  const inCluster = (args, values?) => helm([...args, "--kubeconfig", kubeconfig, "--namespace", namespace], values)
  const core = `/api/v1/namespaces/${namespace}`

  /** Installs or upgrades. The release goes with the scope. */
  const install = (values = {}, { file = "values.yaml", name = "flyte-recorder" } = {}) =>
    Effect.gen(function* () {
      const uninstall = inCluster(["uninstall", name, "--ignore-not-found"])
      yield* Effect.addFinalizer(() => Effect.orDie(uninstall))
      const all = { ...minimalValues, ...values, watcher: { namespace: flyte.namespace, ...values.watcher } }
      const notes = yield* inCluster(["upgrade", "--install", name, chart, "--values", join(chart, file)], all)
      const manifest = yield* inCluster(["get", "manifest", name])
      const objects = objectsIn(manifest)
      const pod = objects.Deployment.spec.template.spec
      const inputs = (spec = pod) => podInputs(client, namespace, spec)
      const start = (ready?) => Effect.flatMap(inputs(), (given) => startPod(given, pod, ready))
      return { notes, manifest, objects, inputs, start, uninstall }
    })

  return {
    client,
    namespace,
    kubeconfig,
    flyte,
    core,
    install,
    createSecret: (name: string, stringData: object) =>
      client.request("POST", `${core}/secrets`, { metadata: { name }, stringData }),
    tokens: Effect.map(client.request("GET", `${core}/secrets/flyte-recorder-tokens`), ({ data }) => ({
      read: atob(data.read),
      write: atob(data.write)
    }))
  }
})
