import { expect, it } from "@effect/vitest"
import { Effect } from "effect"
import { receiptLabels } from "../../src/domain/Receipt.js"
import { conditionAction, taskAction } from "../../src/layers/memory/TaskActionBuilder.js"
import { helmWorld } from "../support/Helm.js"
import { taskActionsPath } from "../support/servers/KubeClient.js"
import { eventually } from "../support/servers/Process.js"
import { freshNamespace } from "../support/servers/Shared.js"

const finished = (name, rest = {}) => taskAction({ name, phase: "SUCCEEDED", ...rest })

/** The chart, installed with no recorder running. */
const guarded = Effect.gen(function* () {
  const { client, flyte, install } = yield* helmWorld
  const { namespace, taskActions } = flyte
  yield* taskActions.create(finished("sentinel"))
  const release = yield* install()
  const tryDelete = (name) => client.request("DELETE", `${taskActionsPath(namespace)}/${name}?dryRun=All`)
  // The API server takes a moment to load a policy, and to forget it.
  const refusal = yield* eventually(Effect.flip(tryDelete("run1-sentinel")))
  const uninstall = Effect.zipRight(release.uninstall, eventually(tryDelete("run1-sentinel")))
  yield* Effect.addFinalizer(() =>
    Effect.orDie(Effect.whenEffect(uninstall, Effect.isSuccess(taskActions.get("run1-sentinel"))))
  )
  const outcome = (name) =>
    Effect.match(taskActions.delete(name), { onSuccess: () => "deleted", onFailure: ({ status }) => status })
  const outcomeOf = (manifest) => Effect.flatMap(taskActions.create(manifest), ({ metadata }) => outcome(metadata.name))
  return { client, namespace, taskActions, refusal, uninstall, outcome, outcomeOf }
})

it.scopedLive("refuses to delete exactly the finished TaskActions that have no receipt of their own", () =>
  Effect.gen(function* () {
    const { outcome, outcomeOf, refusal, taskActions } = yield* guarded
    expect(refusal.message).toContain("has not yet recorded this finished TaskAction")
    const parent = yield* taskActions.create(finished("parent"))
    const receipt = receiptLabels("own", parent.metadata.uid)
    const unlabelled = (name, rest = {}) => ({ ...finished(name), metadata: { name }, ...rest })
    const refused = {
      succeeded: finished("succeeded"),
      failed: finished("failed", { phase: "FAILED" }),
      timedOut: finished("timed-out", { phase: "TIMED_OUT" }),
      signalled: conditionAction({ signal: true }),
      inheritedReceipt: finished("child", { labels: receipt }),
      flytesReceipt: finished("flytes", { labels: receiptLabels("flyte", "") }),
      falseReceipt: finished("false", { labels: { "flyte-recorder/recorded": "false" } }),
      namedBySpecAlone: unlabelled("by-spec"),
      namedByLabelsAlone: { ...finished("by-labels"), spec: undefined },
      oneBadCondition: { ...finished("bad"), status: { conditions: [7, {}, ...finished("bad").status.conditions] } }
    }
    const deleted = {
      withoutStatus: taskAction({ name: "new" }),
      running: taskAction({ name: "running", phase: "RUNNING" }),
      paused: conditionAction({ name: "paused" }),
      labelledByHand: finished("by-hand", { labels: { "flyte-recorder/recorded": "true" } }),
      untrueCondition: unlabelled("untrue", { status: { conditions: [{ type: "Failed", status: "False" }] } }),
      malformedStatus: unlabelled("malformed", { status: { conditions: "done" } }),
      namesNoAction: unlabelled("nameless", { spec: { project: "flytesnacks" } }),
      namedByNumbers: unlabelled("numbers", { spec: { project: 1, domain: 2, runName: 3, actionName: 4 } })
    }
    for (const [name, manifest] of Object.entries(refused)) expect.soft(yield* outcomeOf(manifest), name).toBe(403)
    for (const [name, manifest] of Object.entries(deleted))
      expect.soft(yield* outcomeOf(manifest), name).toBe("deleted")

    expect((yield* Effect.flip(taskActions.deleteAll)).status).toBe(403)
    expect(yield* outcome("run1-parent")).toBe(403)
    yield* taskActions.patch("run1-parent", { metadata: { labels: receipt } })
    expect(yield* outcome("run1-parent")).toBe("deleted")

    const elsewhere = (yield* freshNamespace).taskActions
    yield* Effect.all([elsewhere.create(finished("other")), elsewhere.delete("run1-other")])
    expect(yield* elsewhere.list()).toEqual([])
  })
)

it.scopedLive("lets an abort finish, though the action ends while its finalizer holds it", () =>
  Effect.gen(function* () {
    const { outcome, taskActions } = yield* guarded
    const running = taskAction({ phase: "RUNNING" })
    yield* taskActions.create({
      ...running,
      metadata: { ...running.metadata, finalizers: ["flyte.org/plugin-finalizer"] }
    })
    expect(yield* outcome("run1-a0")).toBe("deleted")
    yield* taskActions.setStatus("run1-a0", finished("a0").status)
    expect(yield* outcome("run1-a0")).toBe("deleted")
    yield* taskActions.patch("run1-a0", { metadata: { finalizers: null } })
    expect((yield* Effect.flip(taskActions.get("run1-a0"))).status).toBe(404)
  })
)

it.scopedLive("lets a namespace that is being deleted be emptied", () =>
  Effect.gen(function* () {
    const { client, namespace, taskActions } = yield* guarded
    yield* client.request("DELETE", `/api/v1/namespaces/${namespace}`)
    // The namespace controller's own call.
    yield* eventually(taskActions.deleteAll, "10 seconds")
    expect(yield* taskActions.list()).toEqual([])
  })
)

it.scopedLive("is lifted by uninstalling", () =>
  Effect.gen(function* () {
    const { outcome, uninstall } = yield* guarded
    yield* uninstall
    expect(yield* outcome("run1-sentinel")).toBe("deleted")
  })
)
