// The overlay editor: a form of options, a live preview on a bright and a dark background, and the result as a file or
// a URL.

import { daemon, send } from "./api.js";
import { endpoint } from "./connection.js";
import { button, copyText, h, panel, readOnlyHint, saveFile, select, setChildren, toast } from "./dom.js";
import { query, replaceQuery, withParams } from "./route.js";

const FIELDS = { genre: "Genre", confidence: "Confidence", bpm: "BPM", key: "Key", title: "Title" };
const POSITIONS = ["bottom", "top"].flatMap((row) => ["left", "center", "right"].map((column) => `${row}-${column}`));
const DEFAULTS = { source: "", layout: "card", position: "bottom-left", size: "56", fields: "genre,confidence,bpm,title", text: "", accent: "", background: "" };
const [WIDTH, HEIGHT] = [1280, 720];
const PREVIEW_DELAY_MS = 150;

export function overlayEditor(root, signal) {
  const options = Object.fromEntries(Object.entries(DEFAULTS).map(([name, fallback]) => [name, query().get(name) ?? fallback]));
  const changedOptions = () => Object.fromEntries(Object.entries(options).map(([name, value]) => [name, value === DEFAULTS[name] ? null : value]));
  const frames = ["bright", "dark"].map((name) => h("iframe", { title: `Preview on ${name}`, width: WIDTH, height: HEIGHT, tabindex: -1 }));
  const previews = frames.map((frame, index) => h("div", { class: `stage ${index ? "dark" : "bright"}` }, frame));
  const url = h("input", { id: "overlay-url", readonly: true, "aria-label": "The overlay's URL" });
  let timer;

  function updateOptions(changes) {
    Object.assign(options, changes);
    url.value = withParams(endpoint("overlay"), changedOptions());
    clearTimeout(timer);
    timer = setTimeout(() => {
      if (signal.aborted) return;
      replaceQuery(changedOptions());
      for (const frame of frames) frame.contentWindow.location.replace(withParams(new URL(url.value), { preview: "1" }));
    }, PREVIEW_DELAY_MS);
  }

  const labelled = (words, ...fields) => h("label", { class: "field" }, h("span", {}, words), fields);
  const choice = (words, name, pairs) => labelled(words, select(words, pairs, options[name], (value) => updateOptions({ [name]: value })));
  const boxes = Object.entries(FIELDS).map(([value, words]) =>
    h("label", {}, h("input", { type: "checkbox", value, checked: options.fields.split(",").includes(value), onchange: chooseFields }), words));

  function chooseFields({ target }) {
    const ticked = boxes.map((box) => box.firstChild).filter((box) => box.checked);
    if (ticked.length) updateOptions({ fields: ticked.map((box) => box.value).join() });
    else target.checked = true;
  }

  const colour = (name, fallback, oninput) => h("input", { type: "color", value: `#${(options[name] || fallback).slice(0, 6)}`, oninput });
  const plainColour = (name, fallback) => colour(name, fallback, ({ target }) => updateOptions({ [name]: target.value.slice(1) }));
  const updateBackground = () => updateOptions({ background: backgroundColour.value.slice(1) + Number(opacity.value).toString(16).padStart(2, "0") });
  const backgroundColour = colour("background", "0c0e14", updateBackground);
  const opacity = h("input", { type: "range", min: 0, max: 255, value: parseInt(options.background.slice(6) || "db", 16), oninput: updateBackground });

  async function download() {
    const { html } = await send("POST", "api/overlays", { url: url.value }).catch((error) => toast(error.message) ?? {});
    if (html) saveFile(new Blob([html], { type: "text/html" }), "overlay.html");
  }

  setChildren(root, h("div", { class: "editor" },
    panel("Overlay", "for OBS",
      choice("Source", "source", [["", "The first source"], ...daemon.overview.sources.map((name) => [name, name])]),
      choice("Layout", "layout", [["card", "Card"], ["bar", "Bar"], ["text", "Text only"]]),
      choice("Position", "position", POSITIONS.map((name) => [name, name.replace("-", " ")])),
      labelled("Size", h("input", { type: "range", min: 16, max: 160, value: options.size, oninput: ({ target }) => updateOptions({ size: target.value }) })),
      h("fieldset", {}, h("legend", {}, "Fields to show"), h("div", { class: "choices" }, boxes)),
      h("div", { class: "colours" }, labelled("Text", plainColour("text", "ffffff")), labelled("Accent", plainColour("accent", "35e0d6")), labelled("Background", backgroundColour), labelled("Opacity", opacity)),
      h("div", { class: "toolbar" },
        button("Download the file", download, { class: "owner primary" }),
        button("Copy the URL", () => toast(copyText(url.value) ? "Copied." : "Could not copy the URL. Select it and copy it yourself.")), url),
      h("p", { class: "hint" }, "In OBS, add a browser source, tick Local file, and choose the downloaded file. The file works even if OBS starts before genrestream, but the URL does not. Anyone who has the file, or a URL with a token, can read your history."),
      readOnlyHint("download the file")),
    panel("Preview", "shows an example track when no music is playing", previews)));
  const resizeObserver = new ResizeObserver(() => previews.forEach((preview) => preview.style.setProperty("--scale", preview.clientWidth / WIDTH)));
  resizeObserver.observe(previews[0]);
  signal.addEventListener("abort", () => resizeObserver.disconnect());
  updateOptions();
}
