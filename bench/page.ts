/** The page's frame times on a run of 50,000 actions: `npx tsx bench/page.ts`. Needs `chromium` on PATH. */
import { Effect, Schedule } from "effect"
import * as TestRecorder from "../src/layers/memory/TestRecorder.js"
import { RunService } from "../src/services/RunService.js"
import { launchChromium, servePage } from "../test/support/Browser.js"
import { actionId, epoch, taskRecord } from "../test/support/Records.js"

const actions = 50_000
const updatesPerSecond = 1_000
const sampleMs = 5_000

const nameOf = (index: number) => (index === 0 ? "a0" : `n${index}`)
const running = (index: number) => ({ phase: "RUNNING", attempts: 1, startedAt: epoch + index }) as const

const startTiming = `{
  window.gaps = []
  let last
  const frame = (now) => {
    if (last) gaps.push(now - last)
    last = now
    if (window.isScrolling) document.querySelector("[role=tree]").scrollTop += 120
    requestAnimationFrame(frame)
  }
  requestAnimationFrame(frame)
}`

const main = Effect.gen(function* () {
  const runs = yield* RunService
  const record = (index: number) => runs.record(taskRecord(actionId(nameOf(index)), { status: running(index) }))
  yield* Effect.forEach(Array(actions).keys(), record, { concurrency: 500, discard: true })
  const { url } = yield* servePage()
  const browser = yield* Effect.acquireRelease(Effect.promise(launchChromium), (it) => Effect.promise(() => it.close()))
  const page = yield* Effect.promise(() => browser.newPage({ viewport: { width: 1360, height: 760 } }))
  const inPage = <A>(script: string) => Effect.promise(() => page.evaluate<A>(script))

  // The main thread's own processor time, which other work on the machine disturbs less than it does the frames.
  const devTools = yield* Effect.promise(() => page.context().newCDPSession(page))
  yield* Effect.promise(() => devTools.send("Performance.enable"))
  const threadMs = Effect.promise(() => devTools.send("Performance.getMetrics")).pipe(
    Effect.map(({ metrics }) => 1000 * (metrics.find(({ name }) => name === "ThreadTime")?.value ?? NaN))
  )

  const measure = <E>(name: string, work: Effect.Effect<unknown, E>) =>
    Effect.gen(function* () {
      yield* inPage("window.gaps?.splice(0)")
      const [began, threadBefore] = [performance.now(), yield* threadMs]
      yield* work
      const seconds = ((performance.now() - began) / 1000).toFixed(1)
      const gaps = (yield* inPage<Array<number>>("gaps.splice(0)")).sort((a, b) => a - b)
      const perFrame = (((yield* threadMs) - threadBefore) / gaps.length).toFixed(1)
      const at = (share: number) => gaps[Math.ceil(share * gaps.length) - 1]?.toFixed(0)
      const elements = yield* inPage<number>(`document.querySelectorAll("*").length`)
      console.log(
        `${name}: ${seconds} s; frames p50 ${at(0.5)}, p95 ${at(0.95)}, max ${at(1)} ms; CPU ${perFrame} ms a frame; ${elements} elements`
      )
    })

  const load = Effect.promise(async () => {
    await page.addInitScript(startTiming)
    await page.goto(`${url}/?project=flytesnacks&domain=development&run=run1`)
    await page.locator(".footer", { hasText: actions.toLocaleString("en") }).waitFor({ timeout: 120_000 })
  })
  let next = 1
  const finishOne = Effect.suspend(() =>
    runs.update({ id: actionId(nameOf(next)), status: { ...running(next++), phase: "SUCCEEDED" } })
  )
  const updates = Effect.replicateEffect(finishOne, updatesPerSecond / 10, { concurrency: "unbounded" }).pipe(
    Effect.repeat(Schedule.fixed("100 millis")),
    Effect.timeoutOption(sampleMs)
  )

  yield* measure("load", load)
  yield* measure("idle", Effect.sleep(sampleMs))
  yield* measure("scroll", Effect.zipRight(inPage("window.isScrolling = true"), Effect.sleep(sampleMs)))
  yield* measure(`scroll, ${updatesPerSecond} updates/s`, updates)
  yield* inPage("window.isScrolling = false")
  yield* measure(
    "search",
    Effect.promise(() => page.getByRole("searchbox").pressSequentially("n31234", { delay: 150 }))
  )
})

await Effect.runPromise(main.pipe(Effect.scoped, Effect.provide(TestRecorder.layerWithoutWatcher)))
