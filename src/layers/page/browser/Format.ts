import { Store } from "./Store.js"

/** The time, to the second. */
export const clock = new Store(Date.now())

const numbers = new Intl.NumberFormat("en")
const times = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium" })

/** `50,000`. */
export const count = (number: number): string => numbers.format(number)

/** `1 action`, `2 actions`. */
export const counted = (number: number, noun: string): string => `${count(number)} ${noun}${number === 1 ? "" : "s"}`

/** A length of time in its two largest units: `250 ms`, `12s`, `3m 05s`, `2d 04h`. */
export const duration = (millis: number): string => {
  if (millis > 0 && millis < 1000) return `${Math.ceil(millis)} ms`
  const seconds = Math.max(Math.floor(millis / 1000), 0)
  const pair = (small: number, per: number, units: string) =>
    `${Math.floor(small / per)}${units[0]} ${String(Math.floor(small % per)).padStart(2, "0")}${units[1]}`
  if (seconds < 60) return `${seconds}s`
  if (seconds < 3600) return pair(seconds, 60, "ms")
  return seconds < 86_400 ? pair(seconds / 60, 60, "hm") : pair(seconds / 3600, 24, "dh")
}

/** How long ago, in the largest unit. */
export const ago = (millis: number, now: number): string =>
  now - millis < 1000 ? "just now" : `${duration(now - millis).split(" ")[0]} ago`

/** A date and time, in the user's locale and zone. */
export const dateTime = (millis: number): string => times.format(millis)

/** A share, for CSS. */
export const percent = (share: number): string => `${(share * 100).toFixed(2)}%`
