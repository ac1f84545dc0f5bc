import { useLayoutEffect, useRef } from "preact/hooks"
import { hasToken, signIn } from "./Api.js"
import { Icon } from "./Icon.js"

/** Asks for a read token. The field has no name, so that no form submission can carry it. */
export const SignIn = () => {
  const input = useRef<HTMLInputElement>(null)
  useLayoutEffect(() => input.current?.focus(), [])
  const submit = (event: Event) => {
    event.preventDefault()
    signIn(input.current?.value.trim() ?? "")
  }
  return (
    <main class="sign-in">
      <form onSubmit={submit}>
        <h1>This recorder needs a token</h1>
        <p class="muted">
          Paste one from its <code>--read-token-file</code>. This tab keeps it until it closes.
        </p>
        {hasToken() && (
          <p class="problem bad" role="alert">
            <Icon name="warning" /> That token is not valid, or may not read.
          </p>
        )}
        <label>
          Read token
          <input ref={input} type="password" autocomplete="off" required pattern="\s*[!-~]+\s*" />
        </label>
        <button class="primary">Continue</button>
      </form>
    </main>
  )
}
