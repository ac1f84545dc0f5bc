import { Code, ConnectError, createClient } from "@connectrpc/connect"
import { codeFromHttpStatus } from "@connectrpc/connect/protocol-connect"
import { createConnectTransport } from "@connectrpc/connect-web"
import { RunService } from "../../../domain/idl/flyteidl2/workflow/run_service_pb.js"
import { Store } from "./Store.js"

/** An answer that takes longer counts as a lost connection. */
export const timeoutMs = 15_000

const tokenKey = "flyte-recorder.token"

/** Whether the API has turned the page away. */
export const isRefused = new Store(false)

/** Whether this tab holds a token. */
export const hasToken = (): boolean => sessionStorage.getItem(tokenKey) !== null

/** Keeps a token until the tab closes, and tries the API again. */
export const signIn = (token: string): void => {
  sessionStorage.setItem(tokenKey, token)
  isRefused.set(false)
}

/** Forgets the token and all that was read with it. */
export const signOut = (): void => {
  sessionStorage.removeItem(tokenKey)
  location.reload()
}

/** Whether another token might help. */
export const needsToken = ({ code }: ConnectError): boolean =>
  code === Code.Unauthenticated || code === Code.PermissionDenied

const authorizedFetch: typeof fetch = (url, init) => {
  const headers = new Headers(init?.headers)
  const token = sessionStorage.getItem(tokenKey)
  if (token !== null) headers.set("authorization", `Bearer ${token}`)
  return fetch(url, { ...init, headers })
}

// Relative, so that the page also works under a proxy's path prefix.
const baseUrl = new URL(".", location.href).href

/** Flyte's RunService, on the server that gave this page. */
export const runService = createClient(
  RunService,
  createConnectTransport({ baseUrl, useBinaryFormat: true, fetch: authorizedFetch })
)

/** Reads a JSON document. It fails as the RunService's calls do. */
export const getJson = async (path: string, signal: AbortSignal): Promise<unknown> => {
  const response = await authorizedFetch(baseUrl + path, {
    signal: AbortSignal.any([signal, AbortSignal.timeout(timeoutMs)])
  })
  if (response.ok) return response.json()
  throw new ConnectError(`/${path} answered HTTP ${response.status}`, codeFromHttpStatus(response.status))
}
