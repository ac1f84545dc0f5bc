import { expect, it } from "@effect/vitest"
import { Effect } from "effect"
import * as KubernetesCluster from "../../src/layers/kubernetes/KubernetesCluster.js"
import { clusterContract, collect } from "../contract/ClusterContract.js"
import { freshNamespace } from "../support/servers/Shared.js"

clusterContract(
  "the Kubernetes client on a real API server",
  Effect.gen(function* () {
    const { kubeconfig, namespace, taskActions } = yield* freshNamespace
    const cluster = yield* KubernetesCluster.make({ namespace, kubeconfig, pageSize: 2, watchSeconds: 3 })
    return { cluster, create: taskActions.create, remove: taskActions.delete }
  })
)

it.scopedLive("an account without a role has no identity, and is told what to bind", () =>
  Effect.gen(function* () {
    const { client, namespace } = yield* freshNamespace
    const kubeconfig = yield* client.kubeconfig({ token: yield* client.createServiceAccount(namespace, "nobody") })
    const cluster = yield* KubernetesCluster.make({ namespace, kubeconfig })
    expect(yield* cluster.identity).toBeUndefined()
    expect((yield* Effect.flip(collect(cluster.list))).message).toMatch(/403.*nobody.*Bind a Role/)
    expect((yield* Effect.flip(cluster.get("run1-a0"))).message).toContain("403")
  })
)
