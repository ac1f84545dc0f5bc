import * as Yaml from "js-yaml"
import type { Piece, Splitter } from "./Splitter.js"

/** The default schema would make dates of Kubernetes' times. */
const schema = Yaml.CORE_SCHEMA

const isBlank = (line: string) => /^\s*(#|$)/.test(line)

/** Splits YAML documents, and within each a block sequence under `items`. An alias cannot reach into another item. */
export class YamlSplitter implements Splitter {
  private readonly pieces: Array<Piece> = []
  private unfinishedLine = ""
  private line = 0
  private documents = 0
  private items = 0
  private document: { text: string; line: number } | undefined
  private item: { text: string; line: number } | undefined
  /** `expected` after the key `items`, then the column of the dashes. */
  private list: "expected" | number | undefined

  parse({ text }: Piece): unknown {
    return Yaml.load(text, { schema })
  }

  push(text: string) {
    const lines = text.split("\n")
    lines[0] = this.unfinishedLine + (lines[0] ?? "")
    this.unfinishedLine = lines.pop() ?? ""
    for (const line of lines) this.scan(`${line}\n`)
    return this.pieces.splice(0)
  }

  end() {
    this.scan(this.unfinishedLine)
    this.endDocument()
    return this.pieces.splice(0)
  }

  private scan(line: string) {
    this.line++
    if (/^(---|\.\.\.)(\s|$)/.test(line)) {
      this.endDocument()
      line = line.slice(3)
    }
    if (this.document === undefined && (isBlank(line) || line.startsWith("%"))) return
    this.document ??= { text: "", line: this.line }
    if (!isBlank(line)) line = this.followList(line, this.document)
    const piece = this.item ?? this.document
    piece.text += line
  }

  /** Starts and ends items. An item's dash becomes a space, which leaves its value as a document of its own. */
  private followList(line: string, document: { text: string }): string {
    const column = line.search(/[^ ]/)
    if (typeof this.list === "number" && column > this.list) return line
    this.endItem()
    if (this.list !== undefined && /^ *-(\s|$)/.test(line)) {
      if (this.list === "expected") document.text += " []\n"
      this.list = column
      this.item = { text: "", line: this.line }
      return line.replace("-", " ")
    }
    this.list = /^items:\s*(#.*\s*)?$/.test(line) ? "expected" : undefined
    return line
  }

  private endItem() {
    if (this.item !== undefined) this.pieces.push({ ...this.item, document: this.documents + 1, item: ++this.items })
    this.item = undefined
  }

  private endDocument() {
    this.endItem()
    if (this.document !== undefined) this.pieces.push({ ...this.document, document: ++this.documents })
    this.document = this.list = undefined
    this.items = 0
  }
}
