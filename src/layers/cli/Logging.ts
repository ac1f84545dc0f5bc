import { Config, Effect, Layer, Logger, LogLevel } from "effect"
import { UsageError } from "./Exit.js"
import { variableOf } from "./Setting.js"
import { printable } from "./Terminal.js"

const json = Logger.map(Logger.structuredLogger, ({ annotations, cause, logLevel, message, timestamp }) =>
  JSON.stringify({ time: timestamp, level: logLevel.toLowerCase(), message, ...annotations, cause })
)

const text = Logger.map(Logger.structuredLogger, ({ annotations, cause, logLevel, message, timestamp }) => {
  const fields = Object.entries({ ...annotations, ...(cause && { cause }) })
  const pairs = fields.map(([key, value]) => `${key}=${JSON.stringify(value)}`)
  return [timestamp.slice(11, 19), logLevel.padEnd(5), String(message), ...pairs].join(" ")
})

/** One line per entry on standard error: text on a terminal, else JSON. `--log-level` overrides its variable. */
export const layer: Layer.Layer<never, UsageError> = Layer.unwrapEffect(
  Config.logLevel(variableOf("log-level")).pipe(
    Config.withDefault(LogLevel.Info),
    Effect.mapError(
      () => new UsageError({ message: `${variableOf("log-level")} must be one of debug, info, warn, error, off` })
    ),
    Effect.map((level) =>
      Layer.merge(
        Logger.replace(
          Logger.defaultLogger,
          Logger.withConsoleError(Logger.map(process.stderr.isTTY ? text : json, printable))
        ),
        Logger.minimumLogLevel(level)
      )
    )
  )
)
