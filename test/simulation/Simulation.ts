import { Context, Exit, Scope } from "effect"
import * as MemoryCluster from "../../src/layers/memory/MemoryCluster.js"
import { Cluster } from "../../src/services/Cluster.js"
import { judge } from "./Convergence.js"
import { makeDatabase, source } from "./Database.js"
import { hasReceipt, startExecutor } from "./Executor.js"
import { makeFlyteWriter } from "./FlyteWriter.js"
import { hasEnded, show } from "./History.js"
import type { Mutant } from "./Mutants.js"
import { Replica } from "./Replica.js"
import { makeViewers } from "./Viewers.js"
import { type Checker, type Excuse, type Fault, longestDelay, World } from "./World.js"

/** How long TaskActions change and faults strike, and the longest that something then stays down. */
const stormMillis = 16_000
const longestOutage = 8_000

/** Beside two sweeps, what a recovery may take: the longest pause between tries of a sweep, and a probe's. */
const recoveryMillis = 45_000

/** Runs one seed: a storm, then calm until all is as promised or the time for that is up. */
export const simulate = (seed: number, { mutant = {}, trace = false }: { mutant?: Mutant; trace?: boolean } = {}) => {
  const world = new World(seed, trace)
  const { time } = world
  const scope = time.run(Scope.make())
  const database = makeDatabase(world, mutant, scope)
  const { history, runs, tables } = database
  const clusterContext = MemoryCluster.make({ identity: source, pageSize: world.between(1, 4) })
  const controls = Context.get(clusterContext, MemoryCluster.MemoryCluster)
  const viewers = makeViewers(world, database)

  const hasGuard = world.chance(0.4)
  const receipt = hasGuard || world.chance(0.3) ? "own" : "none"
  const sweepInterval = world.pick([3_000, 8_000, 14_000])
  const options = { receipt, sweepInterval, shards: world.between(1, 2) } as const
  world.log(() => JSON.stringify({ ...options, hasGuard }))
  const around = { world, history, runs, mutant, options, cluster: Context.get(clusterContext, Cluster) }
  startExecutor(world, history, controls, { hasGuard, onChange: makeFlyteWriter(world, database) })

  const replicas = new Set<Replica>()
  let started = 0
  const startSoon = () =>
    time.after(world.pause(longestOutage), () => replicas.add(new Replica(`watcher${++started}`, around)))
  startSoon()
  if (world.strikes("second replica", 1)) startSoon()

  const sometime = (event: () => void) => time.after(world.between(0, stormMillis - 1), event)
  const upTo = (times: number, fault: Fault, inject: () => void) => {
    for (let left = times; left > 0; left--) sometime(() => world.strikes(fault, 0.6) && inject())
  }
  const outageEnd = () => time.now + world.between(0, longestOutage)
  const onReplica = (inject: (replica: Replica) => void) => () => replicas.size > 0 && inject(world.pick([...replicas]))
  const replace = (how: "crash" | "drain") =>
    onReplica((replica) => {
      replicas.delete(replica)
      replica.stop(how)
      startSoon()
    })
  const backups = [database.backUp()]
  for (let left = 2; left > 0; left--) sometime(() => backups.push(database.backUp()))
  for (let left = world.between(0, 3); left > 0; left--) sometime(viewers.open)
  upTo(2, "restore", () => world.pick(backups)())
  upTo(2, "database outage", () => (database.state.downUntil = outageEnd()))
  upTo(
    2,
    "service outage",
    onReplica((replica) => (replica.serviceDownUntil = outageEnd()))
  )
  upTo(
    3,
    "watch gap",
    onReplica((replica) => (replica.clusterDownUntil = outageEnd()))
  )
  upTo(3, "disconnect", () => time.run(controls.disconnect))
  upTo(6, "compaction", () => time.run(controls.compact))
  upTo(2, "crash", replace("crash"))
  upTo(1, "restart", replace("drain"))

  time.advance(stormMillis)
  world.isCalm = true
  world.log(() => "faults stop")
  time.advance(Math.max(longestOutage, 2 * longestDelay))
  const calmAt = time.now

  const judgements = () => {
    const witnesses = [...replicas].map(({ witness }) => witness)
    const evidence = { tables, witnesses, hasGuard, hasChildren: history.actions.size > 1 }
    return [...history.actions.values()].map((action) => ({ action, judgement: judge(action, evidence) }))
  }

  const problem = (): readonly [Checker, string] | undefined => {
    const wrong = judgements().find(({ judgement }) => judgement === "wrong")?.action
    if (wrong) return ["converges", `${wrong.name} is ${show(wrong.lives.at(-1).state)}, with ${show(wrong.row)}`]
    const objects = time.run(controls.objects)
    for (const replica of replicas) {
      const { lastSweep, tracked, unreported } = time.run(replica.status)
      if (!(lastSweep?.finishedAt >= calmAt)) return ["converges", "a watcher has stopped sweeping"]
      if (tracked !== objects.length || unreported > 0) {
        return ["memory", `a watcher tracks ${tracked} of ${objects.length} objects, and ${unreported} are unreported`]
      }
    }
    const finished = [...history.lives.values()].filter(({ deletedAt, state }) => !deletedAt && hasEnded(state))
    const receipts = objects.filter(hasReceipt).length
    if (receipts !== (receipt === "own" ? finished.length : 0)) {
      return ["receipt", `${receipts} of ${finished.length} finished objects have a receipt`]
    }
    const stream = viewers.problem()
    return stream === undefined ? undefined : ["streams", stream]
  }

  const deadline = calmAt + recoveryMillis + 2 * sweepInterval
  while (world.violation === undefined && problem() !== undefined && time.now < deadline) time.advance(1_000)
  const left = problem()
  if (left !== undefined) world.fail(...left)
  for (const { judgement } of judgements()) {
    if (judgement !== "right" && judgement !== "wrong") world.count(judgement satisfies Excuse)
  }

  viewers.close()
  for (const replica of replicas) replica.stop("crash")
  time.fork(Scope.close(scope, Exit.void))
  time.advance(0)
  return { violation: world.violation, counts: world.counts, trace: world.trace }
}

/** Adds one seed's counts to those of all. */
export const addCounts = (totals: Map<string, number>, counts: ReadonlyMap<string, number>): void =>
  counts.forEach((count, what) => totals.set(what, (totals.get(what) ?? 0) + count))
