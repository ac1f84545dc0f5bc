import { Effect } from "effect"
import * as Recorder from "../support/Recorder.js"
import * as ApiServer from "../support/servers/ApiServer.js"
import * as Postgres from "../support/servers/Postgres.js"
import * as Process from "../support/servers/Process.js"
import * as Proxy from "../support/servers/Proxy.js"

/** Notes every write that leaves a row finally ended, so that no change of a final state can slip between two reads. */
const noteEnds = `
  create table chaos_ends (key text, phase integer, attempts integer, ended_at timestamptz, written_at timestamptz);
  create function chaos_note_end() returns trigger language plpgsql as $$ begin
    insert into chaos_ends values (new.run_name || '-' || new.name, new.phase, new.attempts, new.ended_at, clock_timestamp());
    return null;
  end $$;
  create function chaos_has_ended(a actions) returns boolean language sql as
    $$ select a.phase between 5 and 8 and coalesce(a.abort_reason, '') not like 'Presumed aborted%' $$;
  create trigger chaos_insert after insert on actions for each row
    when (chaos_has_ended(new)) execute function chaos_note_end();
  create trigger chaos_update after update on actions for each row
    when (chaos_has_ended(new) or chaos_has_ended(old)) execute function chaos_note_end()`

/** A private Postgres and API server, and two replicas of the command, each behind proxies of its own. */
export const start = Effect.gen(function* () {
  const [postgres, apiServer] = yield* Effect.all([Postgres.start(), ApiServer.start()], { concurrency: "unbounded" })
  const namespace = yield* apiServer.client.createNamespace
  const startReplica = Effect.gen(function* () {
    const [toDatabase, toCluster] = [yield* Proxy.start(postgres.port), yield* Proxy.start(apiServer.port)]
    const kubeconfig = yield* apiServer.client.kubeconfig({ port: toCluster.port })
    const watching = ["--namespace", namespace, "--kubeconfig", kubeconfig, "--receipt", "own"]
    const recorder = yield* Recorder.start(["serve", "--database-url", toDatabase.through(postgres.url), ...watching])
    return { ...recorder, toDatabase, toCluster }
  })
  const replicas = yield* Effect.replicateEffect(startReplica, 2, { concurrency: "unbounded" })
  yield* Postgres.query(postgres.url, noteEnds)

  // A crash clears Postgres's statistics and a restart its log, so both are read before each.
  let earlierDeadlocks = 0
  const deadlocks = Effect.gen(function* () {
    const [{ sum }] = yield* Postgres.query(postgres.url, "select sum(deadlocks) from pg_stat_database")
    const log = yield* Effect.flatMap(postgres.child, ({ output }) => output)
    return earlierDeadlocks + Math.max(Number(sum), log.match(/deadlock detected/g)?.length ?? 0)
  })

  return {
    postgres,
    apiServer,
    namespace,
    replicas,
    deadlocks,
    crashPostgres: Effect.flatMap(deadlocks, (count) => ((earlierDeadlocks = count), postgres.crash))
  }
})

/** What `start` gives. */
export type World = Effect.Effect.Success<typeof start>
export type Replica = World["replicas"][number]

/** Waits until the replica's watch has shown life after the given time. From then on it misses no deletion. */
export const untilWatching = ({ url }: Replica, since: number) =>
  Process.eventually(
    Process.attempt("wait for the watch", async (signal) => {
      const { now, watcher } = await (await fetch(`${url}/status`, { signal })).json()
      if (!watcher.hasStarted || now - watcher.stalenessMs < since) throw new Error(JSON.stringify(watcher))
    })
  )
