import type { Piece, Splitter } from "./Splitter.js"

const isSpace = (char: string) => char === " " || char === "\n" || char === "\r" || char === "\t"

/** Splits JSON values that follow one another, and within each the `items` of a list or the elements of an array. */
export class JsonSplitter implements Splitter {
  private pieces: Array<Piece> = []
  private line = 1
  private documents = 0
  private items = 0
  private document: { text: string; line: number } | undefined
  private item: { text: string; line: number } | undefined
  /** The brackets that are open, and how many of them are while the scan is directly in the list. */
  private brackets: Array<string> = []
  private listDepth: number | undefined
  private inString = false
  private isEscaped = false
  /** The last character, and the last that was not space. */
  private previous = "\n"
  private token = ""
  /** The text being scanned, and how much of it belongs to a piece already. */
  private text = ""
  private taken = 0

  parse({ text }: Piece): unknown {
    return JSON.parse(text)
  }

  push(text: string) {
    this.text = text
    this.taken = 0
    for (let index = 0; index < text.length; index++) {
      const char = text.charAt(index)
      if (char === "\n") this.endLine(index)
      else if (this.inString) {
        this.inString = this.isEscaped || char !== '"'
        this.isEscaped = !this.isEscaped && char === "\\"
      } else if (!isSpace(char)) this.scan(char, index)
      this.previous = char
    }
    this.take(text.length)
    return this.pieces.splice(0)
  }

  end() {
    this.endDocument(this.text.length)
    return this.pieces.splice(0)
  }

  /** No string spans lines, and text outside all brackets is a bad document up to the end of its line. */
  private endLine(index: number) {
    this.inString = this.isEscaped = false
    if (this.brackets.length === 0) this.endDocument(index)
    this.line++
  }

  private scan(char: string, index: number) {
    if (char === "{" && this.previous === "\n" && !this.expectsValue()) this.endDocument(index)
    if (this.document === undefined) {
      this.take(index)
      this.document = { text: "", line: this.line }
    }
    const isInList = this.brackets.length === this.listDepth
    if (isInList && (char === "," || char === "]")) {
      this.endItem(index)
      if (char === "]") this.listDepth = undefined
    } else if (isInList && this.item === undefined) {
      this.take(index)
      this.item = { text: "", line: this.line }
    }
    this.token = char
    if (char === '"') this.inString = true
    else if (char === "{" || char === "[") this.open(char, index)
    else if (char === "}" || char === "]") {
      this.brackets.pop()
      if (this.brackets.length === 0) this.endDocument(index + 1)
    }
  }

  /** Where no value can stand, a brace at the start of a line begins the document after one that was cut short. */
  private expectsValue() {
    return this.token === ":" || this.token === "[" || (this.token === "," && this.brackets.at(-1) === "[")
  }

  private open(bracket: string, index: number) {
    const depth = this.brackets.push(bracket)
    if (bracket !== "[" || depth > 2 || this.listDepth !== undefined) return
    this.take(index + 1)
    if (/(^|"items"\s*:\s*)\[$/.test(this.document?.text ?? "")) this.listDepth = depth
  }

  /** Gives the text up to here to the open piece. What lies between a list's items belongs to none. */
  private take(index: number) {
    const piece = this.item ?? (this.listDepth === undefined ? this.document : undefined)
    if (piece !== undefined) piece.text += this.text.slice(this.taken, index)
    this.taken = index
  }

  private endItem(index: number) {
    this.take(index)
    if (this.item !== undefined) this.pieces.push({ ...this.item, document: this.documents + 1, item: ++this.items })
    this.item = undefined
  }

  private endDocument(index: number) {
    this.endItem(index)
    // A script that joins files often puts YAML's separator between them, whatever they hold.
    if (this.document !== undefined && this.document.text.trim() !== "---") {
      this.pieces.push({ ...this.document, document: ++this.documents })
    }
    this.document = this.listDepth = undefined
    this.brackets = []
    this.items = 0
  }
}
