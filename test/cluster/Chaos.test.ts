import { expect, it } from "@effect/vitest"
import { Console, Effect } from "effect"
import * as Chaos from "../chaos/Chaos.js"
import { faults } from "../chaos/Faults.js"

const actions = 2_000
const onALoadedMachineMillis = 600_000

// Catch-up times depend on the machine, so only `npm run chaos` fails on them.
it.live(
  "two replicas lose nothing and record nothing wrong through every kind of fault",
  () =>
    Effect.gen(function* () {
      const onRecovery = (recovery) => Console.log(Chaos.describeRecovery(recovery))
      const { counts, recoveries, violations } = yield* Chaos.run({ actions, seed: 1, onRecovery })
      expect(violations).toEqual([])
      expect(recoveries).toHaveLength(faults.length)
      expect(counts.actions).toBe(actions)
      expect(counts["writes acknowledged over Connect"]).toBeGreaterThan(0)
    }),
  onALoadedMachineMillis
)
