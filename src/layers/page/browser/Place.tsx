/** All that the page shows is decided by the URL's query, so every view has a link. */
import type { ComponentChildren } from "preact"
import { useEffect } from "preact/hooks"
import { Store } from "./Store.js"

/** A list of runs or, with `run`, one run. `search`, `task` and `phase` filter whichever is shown. */
export type Place = Readonly<
  Partial<Record<"project" | "domain" | "run" | "action" | "search" | "task" | "phase" | "page", string | undefined>>
>

/** Safari allows 100 changes of the history in 10 seconds, and a held arrow key makes more. */
const historyDelayMs = 150

const fromUrl = (): Place => Object.fromEntries(new URLSearchParams(location.search))

/** Where the user is. */
export const place = new Store(fromUrl())

let pendingWrite: number | undefined

addEventListener("popstate", () => {
  clearTimeout(pendingWrite)
  place.set(fromUrl())
})

const hrefOf = (to: Place): string => {
  const query = new URLSearchParams()
  for (const [name, value] of Object.entries(to)) if (value) query.set(name, value)
  return query.size === 0 ? location.pathname : `?${query}`
}

const writeUrl = () => history.replaceState(null, "", hrefOf(place.value))

/** Goes to a place from which Back returns. */
export const go = (to: Place): void => {
  if (hrefOf(to) === hrefOf(place.value)) return
  writeUrl()
  history.pushState(null, "", hrefOf(to))
  place.set(to)
}

/** Changes the place without a step in the history, as typing and the arrow keys do. */
export const adjust = (change: Place): void => {
  place.set({ ...place.value, ...change })
  clearTimeout(pendingWrite)
  pendingWrite = window.setTimeout(writeUrl, historyDelayMs)
}

/** Names the tab, and so its entry in the history. */
export const useTitle = (title: string): void =>
  useEffect(() => void (document.title = `${title} · flyte-recorder`), [title])

/** A link within the page. */
export const Link = ({ to, ...rest }: { to: Place; class?: string; children: ComponentChildren }) => (
  <a
    {...rest}
    href={hrefOf(to)}
    onClick={(event) => {
      if (event.metaKey || event.ctrlKey || event.shiftKey || event.altKey) return
      event.preventDefault()
      go(to)
    }}
  />
)
