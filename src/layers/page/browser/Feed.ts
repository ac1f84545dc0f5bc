import { Code, ConnectError } from "@connectrpc/connect"
import { useEffect, useMemo, useState } from "preact/hooks"
import { isRefused, needsToken } from "./Api.js"
import { Store } from "./Store.js"

const firstRetryMs = 500
const longestRetryMs = 5_000

/** The latest value of a source, and why it has stopped, if it has. */
export interface Feed<A> {
  readonly value?: A | undefined
  readonly error?: ConnectError | undefined
}

/** Values until the signal aborts. */
export type Source<A> = (signal: AbortSignal) => AsyncIterable<A>

/** A pause. */
export const sleep = (millis: number): Promise<void> => new Promise((resolve) => setTimeout(resolve, millis))

/** A source that asks again and again. */
export const polling = <A>(intervalMs: number, read: (signal: AbortSignal) => Promise<A>): Source<A> =>
  async function* (signal) {
    for (; !signal.aborted; await sleep(intervalMs)) yield await read(signal)
  }

const generation = new Store(0)

/** Starts every feed afresh. A stream cannot tell by itself that its connection has died in silence. */
export const reconnect = (): void => generation.set(generation.value + 1)

// Browsers allow six HTTP/1.1 connections to a host, so a hidden tab gives its own back.
document.addEventListener("visibilitychange", reconnect)

const follow = async <A>(source: Source<A>, signal: AbortSignal, report: (change: Feed<A>) => void) => {
  for (let retryMs = firstRetryMs; !signal.aborted; retryMs = Math.min(retryMs * 2, longestRetryMs)) {
    const attempt = new AbortController()
    try {
      for await (const value of source(AbortSignal.any([signal, attempt.signal]))) {
        if (signal.aborted) return
        report({ value, error: undefined })
        retryMs = firstRetryMs
      }
    } catch (cause) {
      if (signal.aborted) return
      const error = ConnectError.from(cause)
      if (needsToken(error)) return isRefused.set(true)
      report({ error })
      if (error.code === Code.InvalidArgument) return
    } finally {
      attempt.abort()
    }
    await sleep(retryMs)
  }
}

/**
 * Follows a source while the tab is visible, and retries when it fails. A new `key` starts from nothing; a new
 * `revision` starts the source again, and keeps the last value meanwhile.
 */
export const useFeed = <A>(key: string, source: Source<A>, revision = ""): Feed<A> => {
  const state = useMemo((): { feed: Feed<A> } => ({ feed: {} }), [key])
  const [, render] = useState(state.feed)
  useEffect(() => {
    if (document.hidden) return
    const controller = new AbortController()
    void follow(source, controller.signal, (change) => render((state.feed = { ...state.feed, ...change })))
    return () => controller.abort()
  }, [state, revision, generation.use()])
  return state.feed
}
