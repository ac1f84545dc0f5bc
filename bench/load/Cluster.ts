import { Effect } from "effect"
import { randomUUID } from "node:crypto"
import type { TaskActionObject } from "../../src/layers/memory/TaskActionBuilder.js"
import * as Process from "../../test/support/servers/Process.js"
import type { Lab } from "../Scenario.js"

/** etcd takes at most 128 operations and 1.5 MiB in a transaction. */
const transaction = { operations: 128, bytes: 1_000_000 }

const prefix = "/registry/flyte.org/taskactions/"
const base64 = (text: string) => Buffer.from(text).toString("base64")

const etcd = ({ api }: Lab, method: string, body: object) =>
  Process.attempt(`etcd ${method}`, async () => {
    const response = await fetch(`${api.etcd.url}/v3/kv/${method}`, { method: "POST", body: JSON.stringify(body) })
    const answer = await response.text()
    if (!response.ok) throw new Error(answer)
  })

/** Changes etcd while the API server is down. It then reads the new state in one list, as it does at every start. */
const offline = <E>(lab: Lab, change: Effect.Effect<void, E>) =>
  Effect.all(
    [
      lab.api.kill,
      etcd(lab, "deleterange", { key: base64(prefix), range_end: base64(`${prefix.slice(0, -1)}0`) }),
      lab.api.compact,
      change,
      lab.api.restart
    ],
    { discard: true }
  )

/** The namespace that `fill` writes. */
export const namespace = "default"

/**
 * Makes these the cluster's only TaskActions, with no labels from an earlier run. They are written straight to etcd,
 * as the API server would store them, which is many times faster than creating them.
 */
export const fill = (lab: Lab, count: number, nth: (index: number) => TaskActionObject) =>
  offline(
    lab,
    Effect.gen(function* () {
      let [success, bytes] = [[] as Array<object>, 0]
      for (let index = 0; index < count; index++) {
        const object = nth(index)
        const value = JSON.stringify({
          ...object,
          metadata: { ...object.metadata, namespace, uid: randomUUID(), generation: 1 }
        })
        success.push({
          request_put: { key: base64(`${prefix}${namespace}/${object.metadata.name}`), value: base64(value) }
        })
        bytes += value.length
        if (success.length < transaction.operations && bytes < transaction.bytes && index < count - 1) continue
        yield* etcd(lab, "txn", { success })
        ;[success, bytes] = [[], 0]
      }
    })
  )

/** Empties the cluster when the scope closes, since Flyte would record what it finds there in every later scenario. */
export const emptyAfterwards = (lab: Lab) =>
  Effect.addFinalizer(() => Effect.orDie(Effect.interruptible(offline(lab, Effect.void))))
