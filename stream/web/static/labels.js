// The text, colour and symbol of each label. A label is a genre, a style, or a state such as speech or silence.

import { h } from "./dom.js";
import { genreAppearance, percent } from "./genres.js";

// The [displayed text, colour] of each label that is not a genre or a style.
const NON_GENRES = new Map(Object.entries({
  unsure: ["unsure", "var(--unsure)"],
  speech: ["talk", "var(--talk)"],
  advert: ["adverts", "var(--advert)"],
  noise: ["noise", "var(--noise)"],
  silence: ["silence", "var(--silence)"],
  warming: ["too short", "var(--silence)"],
  "off air": ["off air", "var(--off-air)"],
}));

export const isGenre = (label) => !NON_GENRES.has(label);
export const labelText = (label) => NON_GENRES.get(label)?.[0] ?? label;
export const colourOf = (label) => NON_GENRES.get(label)?.[1] ?? genreAppearance(label).colour;

// Return the segment's style if the model is sure of the style, and otherwise the segment's label.
export const mostSpecificLabel = (segment) => (segment.style_sure ? segment.style : segment.label);

// Return the small coloured symbol that is shown beside a label.
export function mark(label, colour = colourOf(label)) {
  const shape = isGenre(label) ? genreAppearance(label).shape : "M-1-.55H1V.55H-1Z";
  return h("svg", { class: "mark", viewBox: "-1 -1 2 2", "aria-hidden": "true", style: { color: colour } }, h("path", { d: shape }));
}

export function describeLabel(segment) {
  if (segment.label === "unsure") return `unsure, perhaps ${segment.genre}`;
  return segment.style_sure ? `${segment.genre} · ${segment.style}` : labelText(segment.label);
}

// Return a chart's legend. Each entry has a `label`, and may have a `share`, a `colour`, and `words` to show for the
// label.
export const legend = (entries) =>
  h("ul", { class: "legend" }, entries.map(({ label, share, words, colour }) =>
    h("li", {}, mark(label, colour), h("span", {}, words ?? labelText(label)), share >= 0 && h("b", {}, precisePercent(share)))));

// Format a share as a percentage with one decimal, but write 0% and 100% without a decimal.
export const precisePercent = (share) => (share > 0 && share < 0.9995 ? `${(100 * share).toFixed(1)}%` : percent(share));

// Return the labels with the genres first, in the given order, and then the other labels in a fixed order.
export const sortLabels = (labels) => [...labels.filter(isGenre), ...[...NON_GENRES.keys()].filter((label) => labels.includes(label))];
