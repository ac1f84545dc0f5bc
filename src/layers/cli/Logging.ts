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

/** By the name that `--log-level` takes, or the one that the log prints. */
const levelNamed = (name: string): Effect.Effect<LogLevel.LogLevel, UsageError> => {
  const level = LogLevel.allLevels.find(({ _tag, label }) => [_tag.toUpperCase(), label].includes(name.toUpperCase()))
  return level
    ? Effect.succeed(level)
    : new UsageError({ message: `${variableOf("log-level")} must be one of debug, info, warning, error, none` })
}

/** One line per entry on standard error: text on a terminal, else JSON. `--log-level` overrides its variable. */
export const layer: Layer.Layer<never, UsageError> = Layer.unwrapEffect(
  Effect.orDie(Config.withDefault(Config.string(variableOf("log-level")), "info")).pipe(
    Effect.flatMap(levelNamed),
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
