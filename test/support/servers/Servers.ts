import { Effect, Schema } from "effect"
import * as ApiServer from "./ApiServer.js"
import * as KubeClient from "./KubeClient.js"
import * as Postgres from "./Postgres.js"
import * as Process from "./Process.js"

/** How to reach one Postgres and one API server. */
export const Coordinates = Schema.Struct({
  postgresUrl: Schema.String,
  apiServer: Schema.Struct({ port: Schema.Number, token: Schema.String, certificate: Schema.String }),
  /** The path of an administrator's kubeconfig. */
  kubeconfig: Schema.String
})
export type Coordinates = typeof Coordinates.Type

/** Starts both servers for the length of the scope. */
export const start = Effect.map(
  Effect.all([Postgres.start(), ApiServer.start()], { concurrency: "unbounded" }),
  ([postgres, { coordinates, kubeconfig }]): Coordinates => ({
    postgresUrl: postgres.url,
    apiServer: coordinates,
    kubeconfig
  })
)

const reuse = (file: string) =>
  Process.readFile(file).pipe(
    Effect.flatMap(Schema.decode(Schema.parseJson(Coordinates))),
    Effect.tap(({ postgresUrl }) => Postgres.query(postgresUrl, "select 1")),
    Effect.tap(({ apiServer }) => Effect.flatMap(KubeClient.make(apiServer), (kube) => kube.request("GET", "/readyz"))),
    Effect.mapError(
      (error) => new Process.ServerError({ message: `The servers in TEST_SERVERS cannot be used. ${error.message}` })
    )
  )

/** The running servers in the file that TEST_SERVERS names, else new ones. */
export const reuseOrStart = Effect.gen(function* () {
  const file = process.env.TEST_SERVERS
  return file ? yield* reuse(file) : yield* start
})
