/** `npm run simulate -- --seeds N --from S` runs many seeds, and `--seed S` replays one with its trace. */
import { parseArgs } from "node:util"
import { addCounts, simulate } from "./Simulation.js"
import { consequences, excuses, faults } from "./World.js"

const { values } = parseArgs({
  options: {
    seeds: { type: "string", default: "1000" },
    from: { type: "string", default: "1" },
    seed: { type: "string" }
  }
})

const wholeNumber = (flag: keyof typeof values) => {
  if (/^[1-9]\d{0,8}$/.test(values[flag])) return Number(values[flag])
  console.error(`--${flag} must be a whole number from 1 to 999999999, not ${JSON.stringify(values[flag])}`)
  return process.exit(2)
}

const replay = (seed: number) => {
  const { trace, violation } = simulate(seed, { trace: true })
  console.log(trace.join("\n"))
  console.log(violation ? `seed ${seed} fails` : `seed ${seed} keeps every promise`)
  return violation === undefined
}

const explore = (from: number, seeds: number) => {
  const totals = new Map<string, number>()
  let failures = 0
  // Injected errors need no stack, and a replay has them.
  Error.stackTraceLimit = 0
  for (let done = 1; done <= seeds; done++) {
    const seed = from + done - 1
    const { counts, violation } = simulate(seed)
    addCounts(totals, counts)
    if (violation) {
      failures++
      console.log(`\rseed ${seed} fails "${violation.checker}": ${violation.message}`)
    }
    if (done % (process.stderr.isTTY ? 100 : 1_000) === 0 || done === seeds) {
      const { system, user } = process.cpuUsage()
      const pace = ((system + user) / 1000 / done).toFixed(1)
      const end = process.stderr.isTTY && done < seeds ? "\r" : "\n"
      process.stderr.write(`${done} of ${seeds} seeds, ${failures} failed, ${pace} ms of CPU a seed${end}`)
    }
  }
  const table = (title: string, names: ReadonlyArray<string>) => {
    console.log(`\n${title}`)
    for (const name of names) {
      console.log(
        `${String(totals.get(name) ?? 0).padStart(10)}  ${name}${name in excuses ? `: ${excuses[name]}` : ""}`
      )
    }
  }
  table("Faults injected", faults)
  table("What they led to", consequences)
  table("Exceptions to the promises", Object.keys(excuses))
  if (failures > 0) console.log("\nReplay a failure with: npm run simulate -- --seed SEED")
  return failures === 0
}

const passed =
  values.seed === undefined ? explore(wholeNumber("from"), wholeNumber("seeds")) : replay(wholeNumber("seed"))
process.exitCode = passed ? 0 : 1
