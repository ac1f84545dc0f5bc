import { Effect, Layer, Redacted } from "effect"
import * as Pools from "../../src/layers/postgres/Pools.js"
import * as PostgresRepository from "../../src/layers/postgres/PostgresRepository.js"
import * as LocalRunService from "../../src/services/LocalRunService.js"
import { repositoryContract } from "../contract/RepositoryContract.js"
import { runServiceContract } from "../contract/RunServiceContract.js"
import { freshDatabase } from "../support/servers/Shared.js"

const database = Layer.unwrapScoped(Effect.map(freshDatabase, (url) => Pools.layer({ url: Redacted.make(url) })))
const repository = Layer.provide(PostgresRepository.layer, database)

repositoryContract("Postgres", repository)
runServiceContract("Postgres", Layer.provide(LocalRunService.layer, repository))
