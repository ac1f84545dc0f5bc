import { ValidationError } from "@effect/cli"
import { Cause, Console, Data, Effect, Predicate } from "effect"
import { printable } from "./Terminal.js"

/** 1 is kept for an audit that finds differences, as `diff` does, and for an unhealthy `status`. */
export const ExitCode = { Differences: 1, Error: 2 } as const

/** A combination of flags that makes no sense. The message names them. */
export class UsageError extends Data.TaggedError("UsageError")<{ readonly message: string }> {}

/** Sets the code with which the process will exit. */
export const setExitCode = (code: number): Effect.Effect<void> => Effect.sync(() => void (process.exitCode = code))

const describe = (cause: Cause.Cause<unknown>): string | undefined => {
  const [error] = Cause.failures(cause)
  // @effect/cli has already printed what is wrong with the arguments.
  if (ValidationError.isValidationError(error)) return undefined
  return Predicate.isError(error) ? printable(error.message) : Cause.pretty(cause)
}

/** Ends a command that failed with one line that names the cause, and exit code 2. Only a defect shows a stack. */
export const reportFailure = <E, R>(command: Effect.Effect<void, E, R>): Effect.Effect<void, never, R> =>
  Effect.catchAllCause(command, (cause) => {
    if (Cause.isInterruptedOnly(cause)) return Effect.interrupt
    const message = describe(cause)
    return Effect.zipRight(
      message === undefined ? Effect.void : Console.error(`flyte-recorder: ${message}`),
      setExitCode(ExitCode.Error)
    )
  })
