import { Layer } from "effect"
import * as Embedded from "../../src/layers/embedded/Embedded.js"
import * as MemoryRepository from "../../src/layers/memory/MemoryRepository.js"
import * as PostgresRepository from "../../src/layers/postgres/PostgresRepository.js"
import * as LocalRunService from "../../src/services/LocalRunService.js"
import { repositoryContract } from "./RepositoryContract.js"
import { runServiceContract } from "./RunServiceContract.js"

const repositories = {
  memory: MemoryRepository.layer,
  embedded: Layer.provide(PostgresRepository.layer, Embedded.layerInMemory)
}

for (const [name, repository] of Object.entries(repositories)) {
  repositoryContract(name, repository)
  runServiceContract(name, Layer.provide(LocalRunService.layer, repository))
}
