/** The settings under which a read runs. JIT takes longer than the statements that it would speed up. */
const settings = Object.entries({ statement_timeout: "10s", jit: "off" })

/** Sets them, for the session or until the transaction ends. The server then stops a read even if this process is gone. */
export const setReadLimits = (scope: "session" | "transaction"): string =>
  `select ${settings.map(([name, value]) => `set_config('${name}', '${value}', ${scope === "transaction"})`).join(", ")}`

/** Selects whether the session has them. */
export const hasReadLimitsSql = `select ${settings.map(([name, value]) => `current_setting('${name}') = '${value}'`).join(" and ")}`
