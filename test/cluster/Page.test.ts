import { afterAll, beforeAll, describe, expect, it } from "@effect/vitest"
import { Effect, Logger, LogLevel, Runtime } from "effect"
import { join } from "node:path"
import { Faults, loseRow } from "../../src/layers/memory/Faults.js"
import { MemoryCluster } from "../../src/layers/memory/MemoryCluster.js"
import { taskAction } from "../../src/layers/memory/TaskActionBuilder.js"
import * as TestRecorder from "../../src/layers/memory/TestRecorder.js"
import { RunService } from "../../src/services/RunService.js"
import { launchChromium, servePage } from "../support/Browser.js"
import { actionEvent, actionId, epoch, taskRecord } from "../support/Records.js"
import { temporaryDirectory, writeFile } from "../support/servers/Process.js"
import * as Proxy from "../support/servers/Proxy.js"

const run1 = "?project=flytesnacks&domain=development&run=run1"

let browser
beforeAll(async () => void (browser = await launchChromium()))
afterAll(() => browser?.close())

const soon = (read) => expect.poll(read, { timeout: 20_000 })

/** Opens the page on a recorder in memory. Any script error, policy violation or foreign request fails the test. */
const scenario =
  (body, { token = undefined, sweepInterval = "200 millis" } = {}) =>
  () =>
    Effect.gen(function* () {
      const readTokenFile = token && join(yield* temporaryDirectory("page"), "tokens")
      if (token) yield* writeFile(readTokenFile, token)
      const server = yield* servePage({ readTokenFile })
      const proxy = yield* Proxy.start(server.port)
      const url = `http://127.0.0.1:${proxy.port}/`
      const [cluster, faults, runs] = yield* Effect.all([MemoryCluster, Faults, RunService])
      const perform = Runtime.runPromise(yield* Effect.runtime())
      const page = yield* Effect.acquireRelease(
        Effect.promise(() => browser.newPage({ viewport: { width: 1280, height: 720 } })),
        (page) => Effect.promise(() => page.close())
      )
      const complaints = []
      page.on("pageerror", (error) => complaints.push(error.message))
      page.on(
        "console",
        (message) => /Content Security|Trusted/.test(message.text()) && complaints.push(message.text())
      )
      page.on("request", (request) => request.url().startsWith(url) || complaints.push(request.url()))
      yield* Effect.promise(() =>
        body({
          ...{ page, proxy, faults, runs, perform },
          open: (query = "") => page.goto(url + query),
          apply: (name, phase, rest = {}) =>
            perform(cluster.apply(taskAction({ name, phase, parent: name === "a0" ? undefined : "a0", ...rest }))),
          sees: (text) => page.getByText(text).first().waitFor(),
          ids: () => page.locator("[role=treeitem] .id").allTextContents(),
          item: (name) => page.getByRole("treeitem").filter({ has: page.getByText(name, { exact: true }) }),
          selected: () => page.getByRole("treeitem", { selected: true }).locator(".id").textContent()
        })
      )
      expect(complaints).toEqual([])
    }).pipe(
      Effect.scoped,
      Effect.provide(TestRecorder.layer({ sweepInterval })),
      Logger.withMinimumLogLevel(LogLevel.Error)
    )

describe("the list of runs", () => {
  it.live(
    "starts empty, and shows a run as it comes and as it ends",
    scenario(async ({ apply, open, page, sees }) => {
      await open()
      await sees("No runs yet")
      await apply("a0", "RUNNING")
      await soon(() => page.getByRole("row").allInnerTexts()).toEqual([
        expect.anything(),
        expect.stringMatching(/run1\s+Running/)
      ])
      await apply("a0", "SUCCEEDED")
      await soon(() => page.getByRole("row").last().innerText()).toMatch(/Succeeded[^]*1m 00s/)
    })
  )

  it.live(
    "pages, searches and filters, each with a link that survives a reload and Back",
    scenario(async ({ apply, open, page, sees }) => {
      for (let n = 1; n <= 60; n++) {
        await apply("a0", n === 7 ? "FAILED" : "SUCCEEDED", { run: `r${n}`, createdAt: epoch + n * 1000 })
      }
      const names = () => page.getByRole("table").getByRole("link").allTextContents()
      await open()
      await soon(names).toEqual(Array.from({ length: 50 }, (_, n) => `r${60 - n}`))
      await page.getByRole("link", { name: "Older" }).click()
      await soon(names).toEqual(Array.from({ length: 10 }, (_, n) => `r${10 - n}`))
      await page.getByRole("combobox", { name: "Phase" }).selectOption("failed")
      await soon(names).toEqual(["r7"])
      await page.goBack()
      await soon(names).toHaveLength(10)

      await page.keyboard.press("/")
      await page.keyboard.type("R6")
      await soon(names).toEqual(["r60", "r6"])
      await soon(() => page.url()).toContain("?search=R6")
      await page.reload()
      await soon(names).toEqual(["r60", "r6"])
      await page.getByRole("searchbox", { name: "Project" }).fill("other")
      await sees("No run matches")
      await open("?page=nonsense")
      await sees(/refused this request: token/)
    })
  )
})

describe("a run", () => {
  it.live(
    "grows live, with counts, and with a place for a parent that has no row",
    scenario(async ({ apply, ids, item, open, sees }) => {
      await open(run1)
      await sees("Nothing is recorded for this run")
      await apply("a0", "RUNNING")
      await apply("leaf", "RUNNING", { parent: "middle" })
      await sees("1 parent not recorded")
      expect(await item("middle").innerText()).toContain("Not recorded")

      await apply("middle", "RUNNING")
      await apply("leaf", "SUCCEEDED", { parent: "middle" })
      await soon(ids).toEqual(["a0", "middle", "leaf"])
      await item("a0").getByRole("img", { name: "1 succeeded" }).waitFor()
      expect(await item("leaf").getAttribute("aria-level")).toBe("3")
    })
  )

  it.live(
    "opens on the linked action and filter, and Back and Forward retrace the clicks",
    scenario(async ({ apply, ids, item, open, page, selected }) => {
      await apply("a0", "RUNNING")
      await apply("bad", "FAILED", { attempts: 2, error: "out of cheese" })
      await apply("good", "SUCCEEDED")
      const details = () => page.getByRole("complementary").innerText()
      await open(`${run1}&action=bad&phase=failed`)
      await soon(ids).toEqual(["a0", "bad"])
      await soon(details).toMatch(/User error\s+out of cheese[^]*Attempt 2[^]*Attempt 1/)

      await page.getByRole("button", { pressed: true }).click()
      await item("good").click()
      await soon(details).toContain("Succeeded")
      await page.goBack()
      await soon(selected).toBe("bad")
      await page.goBack()
      await soon(ids).toEqual(["a0", "bad"])
      await page.goForward()
      await soon(ids).toEqual(["a0", "bad", "good"])
      await open(`${run1}&action=absent`)
      await soon(details).toContain("no row for this action")
    })
  )

  it.live(
    "is reached, walked and folded by keyboard alone",
    scenario(async ({ apply, ids, item, open, page, selected }) => {
      for (const [name, parent] of [["a0"], ["b", "a0"], ["b1", "b"], ["c", "a0"]])
        await apply(name, "RUNNING", { parent })
      await open()
      await page.getByRole("link", { name: "run1" }).press("Enter")
      await soon(ids).toEqual(["a0", "b", "b1", "c"])
      for (const key of ["/", "Tab"]) await page.keyboard.press(key)
      const walk = { ArrowDown: "a0", ArrowRight: "b", End: "c", ArrowUp: "b1", ArrowLeft: "b" }
      for (const [key, name] of Object.entries(walk)) {
        await page.keyboard.press(key)
        expect(await selected()).toBe(name)
      }
      await page.keyboard.press("ArrowLeft")
      await soon(ids).toEqual(["a0", "b", "c"])
      const attributes = await item("b").evaluate((row) =>
        Object.fromEntries([...row.attributes].map((a) => [a.name, a.value]))
      )
      expect(attributes).toMatchObject({
        id: await page.getByRole("tree").getAttribute("aria-activedescendant"),
        "aria-expanded": "false",
        "aria-posinset": "1",
        "aria-setsize": "2"
      })
      await page.keyboard.press("Escape")
      await page.getByRole("complementary").waitFor({ state: "detached" })
    })
  )

  it.live(
    "shows markup as text, and links only to http and https",
    scenario(async ({ apply, open, page, perform, runs, sees }) => {
      const markup = `<img src=x onerror="throw 1"><u>u</u>`
      await apply("a0", "FAILED", { task: { shortName: markup }, error: `error ${markup}` })
      const uris = ["https://logs.example.com/1", "javascript:throw 1", "data:text/html,x", "//example.com"]
      const logInfo = uris.map((uri, n) => ({ uri, name: `log ${n}` }))
      await perform(runs.recordEvents([actionEvent(actionId(), "RUNNING", { logInfo })]))
      await open(`${run1}&action=a0`)
      await sees(`error ${markup}`)
      await sees("javascript:throw 1")
      await soon(() => page.getByRole("treeitem").innerText()).toContain(markup)
      expect(await page.locator("main img, main u").count()).toBe(0)
      expect(await page.locator("aside a").evaluateAll((links) => links.map(({ href }) => href))).toEqual([uris[0]])
    })
  )

  it.live(
    "fits a narrow window, in either theme",
    scenario(async ({ apply, open, page, sees }) => {
      await apply("a0", "FAILED", { task: { shortName: "long".repeat(40) }, error: "word".repeat(200) })
      await page.setViewportSize({ width: 360, height: 700 })
      await open(`${run1}&action=a0`)
      await sees("User error")
      const overflows = (element) => element.scrollWidth > element.clientWidth
      for (const part of ["html", "main", "aside"]) expect(await page.locator(part).evaluate(overflows)).toBe(false)
      const background = () => page.evaluate(() => getComputedStyle(document.body).backgroundColor)
      const light = await background()
      await page.emulateMedia({ colorScheme: "dark" })
      expect(await background()).not.toBe(light)
    })
  )

  it.live(
    "holds 50,000 actions in a small document, and finds, reaches and updates any of them",
    scenario(
      async ({ ids, item, open, page, perform, runs, sees, selected }) => {
        const names = ["a0", ...Array.from({ length: 49_999 }, (_, n) => `n${String(n + 1).padStart(5, "0")}`)]
        const status = { phase: "RUNNING", attempts: 1, startedAt: epoch }
        const record = (name) => runs.record(taskRecord(actionId(name), { status }))
        await perform(Effect.forEach(names, record, { concurrency: 500, discard: true }))
        await open(`${run1}&action=n25000`)
        await page.getByText("50,000 actions").waitFor({ timeout: 120_000 })
        await soon(ids).toContain("n24999")

        await page.getByRole("tree").press("End")
        await soon(selected).toBe("n49999")
        await perform(runs.update({ id: actionId("n49998"), status: { ...status, phase: "FAILED" } }))
        await soon(() => item("n49998").innerText()).toContain("Failed")
        expect(await page.locator("*").count()).toBeLessThan(1_000)

        await page.getByRole("searchbox").fill("n31234")
        await soon(ids).toEqual(["a0", "n31234"])
        await page.getByRole("searchbox").fill("no such name")
        await sees("No action matches")
      },
      { sweepInterval: "1 hour" }
    )
  )
})

describe("the connection", () => {
  it.live(
    "asks for a token, and keeps it in the tab and out of the URL",
    scenario(
      async ({ apply, ids, open, page, sees }) => {
        await apply("a0", "RUNNING")
        await open(run1)
        const enter = async (token) => {
          await page.getByLabel("Read token").fill(token)
          await page.keyboard.press("Enter")
        }
        await enter("a-token-of-another-recorder")
        await sees("That token is not valid")
        await enter("a-token-that-may-read")
        await soon(ids).toEqual(["a0"])
        await page.reload()
        await soon(ids).toEqual(["a0"])
        expect(new URL(page.url()).search).toBe(run1)
        expect(await page.evaluate(() => [localStorage.length, document.cookie])).toEqual([0, ""])
        await page.getByRole("button", { name: "Forget token" }).click()
        await sees("This recorder needs a token")
      },
      { token: "a-token-that-may-read" }
    )
  )

  it.live(
    "says when it is lost, keeps what it showed, and catches up by itself",
    scenario(async ({ apply, ids, open, page, perform, proxy, sees }) => {
      await apply("a0", "RUNNING")
      await open(run1)
      await soon(ids).toEqual(["a0"])
      await perform(Effect.zipRight(proxy.refuse, proxy.cut))
      await sees("Disconnected")
      await sees("Not up to date")
      await apply("meanwhile", "RUNNING")
      expect(await ids()).toEqual(["a0"])

      await perform(proxy.accept)
      await soon(ids).toEqual(["a0", "meanwhile"])
      await sees("Nothing is missing")
      expect(await page.getByRole("alert").count()).toBe(0)
    })
  )

  it.live(
    "has one stream open, whatever was visited, and none while the tab is hidden",
    scenario(async ({ apply, item, open, page, sees }) => {
      const streams = () => page.evaluate(async () => (await (await fetch("status")).json()).openStreams)
      await apply("a0", "RUNNING")
      await open()
      await page.getByRole("link", { name: "run1" }).click()
      await item("a0").click()
      await sees("Attempt 1")
      await soon(streams).toBe(1)
      await page.evaluate(() => {
        Object.defineProperty(document, "hidden", { value: true })
        document.dispatchEvent(new Event("visibilitychange"))
      })
      await soon(streams).toBe(0)
    })
  )
})

it.live(
  "the health shows an outage with its backlog, and counts a healed row",
  scenario(async ({ apply, faults, open, page, perform, sees }) => {
    const figure = async (name) => Number.parseInt(await page.locator(`dt:text-is("${name}") + dd`).innerText())
    await open()
    await sees("Nothing is missing")
    await perform(faults.inject({ kind: "outage" }))
    await apply("a0", "SUCCEEDED")
    await sees("Actions may be missing")
    await soon(() => figure("Backlog")).toBe(1)
    await perform(faults.clear)
    await soon(() => figure("Backlog")).toBe(0)
    await sees("Nothing is missing")
    const healed = await figure("Rows healed")
    await perform(loseRow(actionId()))
    await soon(() => figure("Rows healed")).toBe(healed + 1)
  })
)
