import { Layer } from "effect"
import * as Embedded from "../../src/layers/embedded/Embedded.js"
import * as MemoryRepository from "../../src/layers/memory/MemoryRepository.js"
import * as PostgresRepository from "../../src/layers/postgres/PostgresRepository.js"
import { readContract } from "./ReadContract.js"

readContract("memory", MemoryRepository.layer)
readContract("the embedded database", Layer.provide(PostgresRepository.layer, Embedded.layerInMemory))
