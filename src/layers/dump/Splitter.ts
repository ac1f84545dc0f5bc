/** The text of one document, or of one item of a list. A list's own piece comes after its items, and without them. */
export interface Piece {
  readonly text: string
  /** Where it starts, from 1. */
  readonly line: number
  readonly document: number
  readonly item?: number
}

/** Cuts a dump into pieces as its text arrives, so that neither its size nor one broken piece matters to the parser. */
export interface Splitter {
  readonly push: (text: string) => ReadonlyArray<Piece>
  readonly end: () => ReadonlyArray<Piece>
  /** Gives a piece's value, or throws. */
  readonly parse: (piece: Piece) => unknown
}
