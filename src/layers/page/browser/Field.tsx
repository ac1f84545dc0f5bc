import { adjust, place } from "./Place.js"

type Name = "search" | "task" | "project" | "domain"

addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.metaKey || event.ctrlKey || event.target instanceof HTMLInputElement) return
  event.preventDefault()
  document.querySelector<HTMLInputElement>("input[name=search]")?.select()
})

/** A text filter that lives in the URL. The slash key goes to the one named `search`. */
export const Field = ({ name, label }: { name: Name; label: string }) => (
  <label class={`field ${name}`}>
    <input
      type="search"
      name={name}
      aria-label={label}
      placeholder={label}
      autocomplete="off"
      spellcheck={false}
      value={place.use()[name] ?? ""}
      onInput={(event) => adjust({ [name]: event.currentTarget.value, page: undefined })}
    />
    {name === "search" && <kbd aria-hidden="true">/</kbd>}
  </label>
)
