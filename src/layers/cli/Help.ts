/** `--help`, from the commands' own descriptions. @effect/cli's spends most of a screen on each few flags. */
import { CliConfig, CommandDescriptor, HelpDoc } from "@effect/cli"
import { Array as Arr } from "effect"

const width = 100

/** What @effect/cli says of every flag of a type. */
const boilerplate = /^(A user-defined piece of text|A true or false value|This setting is optional)\.$/

/** What help is printed from: any command, whatever it needs or how it fails. */
export interface Described {
  readonly name: string
  readonly summary: string
  readonly parameters: ReadonlyArray<readonly [term: string, text: string]>
}

const blocksOf = (doc: HelpDoc.HelpDoc): Array<HelpDoc.HelpDoc> =>
  HelpDoc.isSequence(doc) ? [...blocksOf(doc.left), ...blocksOf(doc.right)] : [doc]

const spanText = (span: HelpDoc.Paragraph["value"]): string => {
  if (span._tag === "Sequence") return spanText(span.left) + spanText(span.right)
  return typeof span.value === "string" ? span.value : spanText(span.value)
}

const textOf = (doc: HelpDoc.HelpDoc): string =>
  blocksOf(doc)
    .filter(HelpDoc.isParagraph)
    .map(({ value }) => spanText(value))
    .filter((text) => !boilerplate.test(text))
    .join(" ")

/** Reads a command's name, description, arguments and flags. */
export const describe = ({ descriptor }: { readonly descriptor: CommandDescriptor.Command<unknown> }): Described => {
  const doc = CommandDescriptor.getHelp(descriptor, CliConfig.make({ showBuiltIns: false }))
  return {
    name: [...CommandDescriptor.getNames(descriptor)].join(),
    summary: textOf(doc),
    parameters: blocksOf(doc)
      .filter(HelpDoc.isDescriptionList)
      .flatMap(({ definitions }) =>
        definitions.map(([term, text]) => [spanText(term).replace(/ text$/, " VALUE"), textOf(text)] as const)
      )
  }
}

const wrapped = (text: string, indent: number): string =>
  (text.match(new RegExp(`\\S.{0,${width - indent - 1}}(?=\\s|$)|\\S+`, "g")) ?? []).join(`\n${" ".repeat(indent)}`)

const columns = (rows: Described["parameters"]): string => {
  const indent = Math.max(...rows.map(([term]) => term.length)) + 4
  return rows.map(([term, text]) => `  ${term}`.padEnd(indent) + wrapped(text, indent)).join("\n")
}

const logLevel = [
  "--log-level VALUE",
  "debug, info, warning, error or none. Default: info [FLYTE_RECORDER_LOG_LEVEL]"
] as const

/** The help that these arguments ask for, if they do: that of the command they name, or the list of commands. */
export const helpFor = (
  args: ReadonlyArray<string>,
  summary: string,
  commands: ReadonlyArray<Described>
): string | undefined => {
  if (args.length > 0 && !args.includes("--help") && !args.includes("-h")) return undefined
  const command = commands.find(({ name }) => name === args[0])
  if (command === undefined) {
    const list = columns(commands.map(({ name, summary }) => [name, summary]))
    return `${summary}\n\nUsage: flyte-recorder COMMAND [FLAGS]\n\n${list}\n\nCOMMAND --help lists a command's flags, and --version gives the version.`
  }
  const [operands] = Arr.partition(command.parameters, ([term]) => term.startsWith("-"))
  const usage = ["Usage: flyte-recorder", command.name, "[FLAGS]", ...operands.map(([term]) => term)].join(" ")
  return `${wrapped(command.summary, 0)}\n\n${usage}\n\n${columns([...command.parameters, logLevel])}`
}
