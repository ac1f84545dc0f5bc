import type { TaskAction } from "./TaskAction.js"

/**
 * Which label says that a TaskAction's final state is committed. `flyte` is only for clusters where Flyte's watcher
 * does not run: that watcher skips labelled objects, so a parent task could wait for ever.
 */
export const receiptModes = ["none", "own", "flyte"] as const
export type ReceiptMode = (typeof receiptModes)[number]

/** The label that Flyte's watcher sets, also on actions that it lost. */
export const flyteReceiptLabel = "flyte.org/terminal-status-recorded"

/** The labels that make up a receipt. Children inherit their parent's labels, so ours names the object it is for. */
export const receiptLabels = (mode: ReceiptMode, uid: string): Record<string, string> => {
  switch (mode) {
    case "none":
      return {}
    case "own":
      return { "flyte-recorder/recorded": "true", "flyte-recorder/recorded-uid": uid }
    case "flyte":
      return { [flyteReceiptLabel]: "true" }
  }
}

/** Whether the object has its receipt. This only spares a patch: no label is ever taken as proof of a row. */
export const hasReceipt = (mode: ReceiptMode, { labels, uid }: TaskAction): boolean =>
  Object.entries(receiptLabels(mode, uid)).every(([key, value]) => labels[key] === value)
