import { expect, it } from "@effect/vitest"
import { Effect } from "effect"
import { join } from "node:path"
import { pathToFileURL } from "node:url"
import { pageRoutes } from "../../../src/layers/page/Page.js"
import { collectLogs } from "../../support/Logs.js"
import { start } from "../../support/Recorder.js"
import { temporaryDirectory, writeFile } from "../../support/servers/Process.js"

it.scopedLive("serve gives the page without a token, to its own site alone, and no data with it", () =>
  Effect.gen(function* () {
    const folder = yield* temporaryDirectory("page")
    yield* writeFile(join(folder, "tokens"), "a-token-that-may-read\n")
    const { url } = yield* start(["serve", "--data-dir", "data", "--read-token-file", "tokens"], { cwd: folder })
    yield* Effect.promise(async () => {
      const status = async (path, init = {}) => (await fetch(url + path, init)).status
      const page = await fetch(`${url}/?run=r1`)
      expect(page.headers.get("content-security-policy")).toMatch(/^default-src 'none'.*frame-ancestors 'none'/)
      expect(page.headers.get("x-content-type-options")).toBe("nosniff")
      const files = [...(await page.text()).matchAll(/(?:src|href)="(.+?)"/g)].map(([, path]) => status(`/${path}`))
      expect(await Promise.all(files)).toEqual([200, 200, 200])

      expect(await status("/", { headers: { "if-none-match": page.headers.get("etag") } })).toBe(304)
      expect(await status("/", { method: "POST" })).toBe(405)
      expect(await status("/", { headers: { origin: "https://example.com" } })).toBe(403)
      expect(await status("/page/other.js")).toBe(404)
      expect((await fetch(`${url}/v2/domain/dev/project/p/runs/r1`)).url).toBe(`${url}/?project=p&domain=dev&run=r1`)
      expect(await status("/status")).toBe(401)
    })
  })
)

it.scopedLive("a page that was not built costs a warning, and stops nothing", () =>
  Effect.gen(function* () {
    const logs = collectLogs()
    const folder = pathToFileURL(`${yield* temporaryDirectory("page")}/`)
    expect(yield* Effect.provide(pageRoutes(folder), logs.layer)).toEqual([])
    expect(JSON.stringify(logs.entries)).toContain("The page is not served")
  })
)
