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

type OnDone = (error: Error, result?: pg.QueryResult) => void

/** Has a client prepare the marked statements, which sql-pg never does. A pooler would lose them. */
export const keepPlans = (client: pg.Client, planLifeMillis = Infinity): void => {
  const query = client.query.bind(client)
  const names = new Map<string, string>()
  let plannedAt = performance.now()

  const run = (statement: pg.QueryConfig, onDone: OnDone): void => {
    if (performance.now() - plannedAt > planLifeMillis) {
      plannedAt = performance.now()
      return query("discard plans", (error) => (error ? onDone(error) : run(statement, onDone)))
    }
    const name = names.get(statement.text) ?? hash("sha256", statement.text, "base64url")
    names.set(statement.text, name)
    query(Object.assign(statement, { name }), onDone)
  }

  Object.assign(client, {
    query: (statement: string, ...rest: [onDone: OnDone]) =>
      isMarked(statement) ? run(statement, ...rest) : query(statement, ...rest)
  })
}
