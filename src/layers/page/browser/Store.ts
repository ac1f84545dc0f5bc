import { useLayoutEffect, useState } from "preact/hooks"

/** A value that belongs to the whole page. */
export class Store<A> {
  private readonly listeners = new Set<(value: A) => void>()

  constructor(public value: A) {}

  set(value: A): void {
    this.value = value
    for (const listener of this.listeners) listener(value)
  }

  /** The value, as a hook: the component renders again when it changes. */
  use(): A {
    const [, setSeen] = useState(this.value)
    useLayoutEffect(() => {
      this.listeners.add(setSeen)
      return () => void this.listeners.delete(setSeen)
    }, [])
    return this.value
  }
}
