// Small things that the views share.

import { paintMark, setText } from "./genres.js";

export const part = (id) => document.getElementById(id);

// Gives a container exactly `count` copies of a template, keeping those that it has.
export function children(container, template, count) {
  while (container.children.length > count) container.lastElementChild.remove();
  while (container.children.length < count) {
    container.append(part(template).content.firstElementChild.cloneNode(true));
  }
  return [...container.children];
}

export function showHeadline(mark, element, headline) {
  mark.toggleAttribute("hidden", !headline.shape);
  if (headline.shape) paintMark(mark, headline);
  element.style.color = headline.colour;
  setText(element, headline.word);
}

export function showPill(pill, [word, tone]) {
  pill.dataset.tone = tone;
  setText(pill, word);
}

export function fill(bar, share) {
  bar.style.transform = `scaleX(${Math.min(Math.max(share, 0), 1)})`;
}

// An element. Text is only ever added as text, never as markup.
export function h(tag, attributes = {}, ...content) {
  const svg = ["svg", "path"].includes(tag);
  const element = svg ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name === "style") Object.entries(value).forEach((pair) => element.style.setProperty(...pair));
    else if (value || value === 0) element.setAttribute(name, value === true ? "" : value);
  }
  put(element, content);
  return element;
}

export function put(element, ...content) {
  element.replaceChildren(...content.flat(Infinity).filter((child) => child || child === 0));
}

export const button = (text, onclick, attributes) => h("button", { type: "button", onclick, ...attributes }, text);

export const panel = (heading, aside, ...content) =>
  h("section", { class: "panel" }, h("h2", {}, heading, " ", h("span", { class: "aside" }, aside)), content);

export const empty = (heading, ...words) => h("div", { class: "empty" }, h("strong", {}, heading), h("p", {}, words));

export const readOnlyHint = (what) =>
  h("p", { class: "guest hint" }, `To ${what}, sign in with the link that genrestream printed at its start.`);

// `options` are pairs of a value and its words.
export function select(name, options, chosen, onChange) {
  const items = options.map(([value, words]) => h("option", { value, selected: value === chosen }, words));
  items.forEach((item, index) => (item.value = options[index][0]));
  return h("select", { "aria-label": name, onchange: (event) => onChange(event.target.value) }, items);
}

// Links of which one is the present choice: [words, address, whether it is].
export const switcher = (name, choices) =>
  h("div", { class: "switcher", role: "group", "aria-label": name },
    choices.map(([words, href, current]) => h("a", { href, "aria-current": current && "true" }, words)));

// Shown until it is closed, and then gone.
export function modal(...content) {
  const dialog = h("dialog", { onclose: () => dialog.remove() }, content);
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}

let toastTimer;

export function toast(...content) {
  put(part("toast"), content);
  part("toast").hidden = false;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => (part("toast").hidden = true), 8000);
}

export function save(blob, name) {
  const href = URL.createObjectURL(blob);
  h("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

// The newer clipboard interface is missing on plain http, which is how a phone connects.
export function copy(text) {
  const field = document.body.appendChild(h("input", { value: text, class: "offstage", readonly: true }));
  field.select();
  const copied = document.execCommand("copy");
  field.remove();
  return copied;
}
