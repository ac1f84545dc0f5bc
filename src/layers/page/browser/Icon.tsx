const ring = "M8 1.75a6.25 6.25 0 1 0 0 12.5a6.25 6.25 0 1 0 0-12.5"

const paths = {
  ring,
  dots: `${ring}M5.4 8h.01M8 8h.01M10.6 8h.01`,
  play: `${ring}M6.9 5.9v4.2L10.2 8z`,
  pause: `${ring}M6.5 6v4M9.5 6v4`,
  check: `${ring}M5.4 8.2l1.8 1.8l3.4-3.8`,
  cross: "M5.4 1.75h5.2l3.65 3.65v5.2l-3.65 3.65H5.4L1.75 10.6V5.4zM6 6l4 4M10 6l-4 4",
  slash: `${ring}M3.7 12.3l8.6-8.6`,
  clock: `${ring}M8 4.8V8l2.2 1.4`,
  again: "M2.2 10a6.1 6.1 0 1 0 .3-4.6M2.2 2.4v3.2h3.2",
  warning: "M8 2l6.5 11.5h-13zM8 6.5v3M8 11.5h.01",
  chevron: "M6.5 4.5L10 8l-3.5 3.5",
  close: "M4 4l8 8M12 4l-8 8"
}

/** The icons that there are. */
export type IconName = keyof typeof paths

/** A line drawing in the text's colour. Screen readers skip it, so words must go with it. */
export const Icon = ({ name }: { name: IconName }) => (
  <svg class="icon" viewBox="0 0 16 16" aria-hidden="true">
    <path d={paths[name]} />
  </svg>
)
