// Helpers that build and update the page's elements.

import { paintMark, setText } from "./genres.js";

export const byId = (id) => document.getElementById(id);

// Give `container` exactly `count` copies of the template with the id `template`, and return them. Existing copies are
// reused.
export function setChildCount(container, template, count) {
  while (container.children.length > count) container.lastElementChild.remove();
  while (container.children.length < count) {
    container.append(byId(template).content.firstElementChild.cloneNode(true));
  }
  return [...container.children];
}

export function showHeadline(mark, element, headline) {
  mark.toggleAttribute("hidden", !headline.shape);
  if (headline.shape) paintMark(mark, headline);
  element.style.color = headline.colour;
  setText(element, headline.word);
}

// Update a status indicator. `tone` sets the colour, and is "good", "warn", "bad" or "idle".
export function showPill(pill, [word, tone]) {
  pill.dataset.tone = tone;
  setText(pill, word);
}

export function setBarFill(bar, share) {
  bar.style.transform = `scaleX(${Math.min(Math.max(share, 0), 1)})`;
}

// Create an element. An attribute whose name starts with "on" adds an event listener, and an attribute that is false,
// null or "" is left out. Strings in `content` are always added as text, never as HTML.
export function h(tag, attributes = {}, ...content) {
  const svg = ["svg", "path"].includes(tag);
  const element = svg ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name === "style") Object.entries(value).forEach((pair) => element.style.setProperty(...pair));
    else if (value || value === 0) element.setAttribute(name, value === true ? "" : value);
  }
  setChildren(element, content);
  return element;
}

// Replace an element's children. Nested arrays are flattened, and false, null and "" are skipped.
export function setChildren(element, ...content) {
  element.replaceChildren(...content.flat(Infinity).filter((child) => child || child === 0));
}

export const button = (text, onclick, attributes) => h("button", { type: "button", onclick, ...attributes }, text);

export const panel = (heading, aside, ...content) =>
  h("section", { class: "panel" }, h("h2", {}, heading, " ", h("span", { class: "aside" }, aside)), content);

export const emptyState = (heading, ...words) => h("div", { class: "empty" }, h("strong", {}, heading), h("p", {}, words));

export const readOnlyHint = (what) =>
  h("p", { class: "guest hint" }, `To ${what}, sign in: open the link that genrestream printed when it started.`);

// Return a drop-down list. Each of `options` is a pair of a value and its text.
export function select(name, options, chosen, onChange) {
  const items = options.map(([value, words]) => h("option", { value, selected: value === chosen }, words));
  items.forEach((item, index) => (item.value = options[index][0]));
  return h("select", { "aria-label": name, onchange: (event) => onChange(event.target.value) }, items);
}

// Return a row of links that looks like tabs. Each choice is [text, URL, whether the choice is the current one].
export const switcher = (name, choices) =>
  h("div", { class: "switcher", role: "group", "aria-label": name },
    choices.map(([words, href, current]) => h("a", { href, "aria-current": current && "true" }, words)));

// Open a modal dialog and return it. The dialog is removed from the page when it closes.
export function modal(...content) {
  const dialog = h("dialog", { onclose: () => dialog.remove() }, content);
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}

let toastTimer;

// Show a message at the bottom of the page for 8 seconds.
export function toast(...content) {
  setChildren(byId("toast"), content);
  byId("toast").hidden = false;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => (byId("toast").hidden = true), 8000);
}

export function saveFile(blob, name) {
  const href = URL.createObjectURL(blob);
  h("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

// Copy `text` to the clipboard, and return whether that worked. This uses `execCommand`, because `navigator.clipboard`
// is missing on plain HTTP, which is how a phone connects.
export function copyText(text) {
  const field = document.body.appendChild(h("input", { value: text, class: "invisible", readonly: true }));
  field.select();
  const copied = document.execCommand("copy");
  field.remove();
  return copied;
}
