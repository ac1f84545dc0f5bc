import * as Embedded from "../../../src/layers/embedded/Embedded.js"
import { pruneContract, pruneSuite } from "../../contract/PruneContract.js"

pruneSuite("pruning the embedded database", Embedded.layerInMemory, pruneContract)
