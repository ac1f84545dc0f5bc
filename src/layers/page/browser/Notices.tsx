import { Code, type ConnectError } from "@connectrpc/connect"
import type { ComponentChildren } from "preact"
import { Icon } from "./Icon.js"

/** Stands where content would be. */
export const Empty = ({ title, children }: { title: string; children?: ComponentChildren }) => (
  <div class="empty">
    <strong>{title}</strong>
    <p>{children}</p>
  </div>
)

/** Stands where content will be. It fades in late, so that a quick answer does not flicker. */
export const Loading = () => <div class="empty loading">Loading…</div>

/** Says why a feed has stopped. What it had shown stays below. */
export const Problem = ({ error }: { error: ConnectError | undefined }) =>
  error && (
    <p class="problem warn" role="alert">
      <Icon name="warning" />
      {error.code === Code.InvalidArgument
        ? `The server refused this request: ${error.rawMessage}`
        : `Not up to date (${error.rawMessage}). Trying again…`}
    </p>
  )
