import { Predicate } from "effect"
import { hash } from "node:crypto"
import type pg from "pg"

const mark = "/* keep plan */"

/** Marks a statement whose text never varies, and which takes longer to plan than to run. */
export const withKeptPlan = (statement: string): string => `${mark} ${statement}`

/** Whether a client speaks to Postgres itself. A pooler makes up the process id that it announces. */
export const isDirect = async (client: pg.Client): Promise<boolean> => {
  const { rows } = await client.query<{ pid: number }>("select pg_backend_pid() as pid")
  return rows[0]?.pid === client.processID
}

const isMarked = (statement: unknown): statement is pg.QueryConfig =>
  Predicate.hasProperty(statement, "text") && String(statement.text).startsWith(mark)

/** Has a client prepare the marked statements, which sql-pg never does. Not behind a pooler, which would lose them. */
export const keepPlans = (client: pg.Client, planLifeMillis = Infinity): void => {
  const query = client.query.bind(client)
  const names = new Map<string, string>()
  let mayPrepare: boolean | undefined
  let plannedAt = performance.now()

  const run = async (statement: pg.QueryConfig) => {
    mayPrepare ??= await isDirect(client)
    if (!mayPrepare) return query(statement)
    if (performance.now() - plannedAt > planLifeMillis) {
      plannedAt = performance.now()
      await query("discard plans")
    }
    const name = names.get(statement.text) ?? hash("sha256", statement.text, "base64url")
    names.set(statement.text, name)
    return query({ ...statement, name })
  }

  Object.assign(client, {
    query: (statement: string, ...rest: [onDone: (error: unknown, result?: pg.QueryResult) => void]) => {
      if (!isMarked(statement)) return query(statement, ...rest)
      const [onDone] = rest
      run(statement).then((result) => onDone(undefined, result), onDone)
    }
  })
}
