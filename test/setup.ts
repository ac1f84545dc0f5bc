import { commandPath } from "./support/Recorder.js"

/** Bundles the command once, before the workers start. They find it through the environment. */
export const setup = () => void commandPath()
