import { Logger } from "effect"

/** A layer that collects log entries, each as its level, message and annotations, in place of printing them. */
export const collectLogs = () => {
  const entries: Array<Record<string, unknown>> = []
  const logger = Logger.map(Logger.structuredLogger, ({ annotations, logLevel, message }) => {
    entries.push({ level: logLevel, message, ...annotations })
  })
  return { entries, layer: Logger.replace(Logger.defaultLogger, logger) }
}
