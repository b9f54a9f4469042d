// The overlay's editor: its options, a live preview on bright and dark, and the file or the URL.

import { daemon, send } from "./api.js";
import { endpoint } from "./connection.js";
import { button, copy, h, panel, put, readOnlyHint, save, select, toast } from "./parts.js";
import { query, remember, withValues } from "./route.js";

const FIELDS = { genre: "Genre", confidence: "Confidence", bpm: "BPM", key: "Key", title: "Title" };
const POSITIONS = ["bottom", "top"].flatMap((row) => ["left", "center", "right"].map((column) => `${row}-${column}`));
const USUAL = { source: "", layout: "card", position: "bottom-left", size: "56", fields: "genre,confidence,bpm,title", text: "", accent: "", background: "" };
const [WIDTH, HEIGHT] = [1280, 720];
const SETTLE_MS = 150;

export function editor(root, signal) {
  const options = Object.fromEntries(Object.entries(USUAL).map(([name, usual]) => [name, query().get(name) ?? usual]));
  const chosen = () => Object.fromEntries(Object.entries(options).map(([name, value]) => [name, value === USUAL[name] ? null : value]));
  const frames = ["bright", "dark"].map((name) => h("iframe", { title: `Preview on ${name}`, width: WIDTH, height: HEIGHT, tabindex: -1 }));
  const stages = frames.map((frame, index) => h("div", { class: `stage ${index ? "dark" : "bright"}` }, frame));
  const url = h("input", { id: "overlay-url", readonly: true, "aria-label": "The overlay's URL" });
  let timer;

  function show(changes) {
    Object.assign(options, changes);
    url.value = withValues(endpoint("overlay"), chosen());
    clearTimeout(timer);
    timer = setTimeout(() => {
      if (signal.aborted) return;
      remember(chosen());
      for (const frame of frames) frame.contentWindow.location.replace(withValues(new URL(url.value), { preview: "1" }));
    }, SETTLE_MS);
  }

  const labelled = (words, ...fields) => h("label", { class: "field" }, h("span", {}, words), fields);
  const choice = (words, name, pairs) => labelled(words, select(words, pairs, options[name], (value) => show({ [name]: value })));
  const boxes = Object.entries(FIELDS).map(([value, words]) =>
    h("label", {}, h("input", { type: "checkbox", value, checked: options.fields.split(",").includes(value), onchange: chooseFields }), words));

  function chooseFields({ target }) {
    const ticked = boxes.map((box) => box.firstChild).filter((box) => box.checked);
    if (ticked.length) show({ fields: ticked.map((box) => box.value).join() });
    else target.checked = true;
  }

  const colour = (name, usual, oninput) => h("input", { type: "color", value: `#${(options[name] || usual).slice(0, 6)}`, oninput });
  const plainColour = (name, usual) => colour(name, usual, ({ target }) => show({ [name]: target.value.slice(1) }));
  const paint = () => show({ background: ground.value.slice(1) + Number(cover.value).toString(16).padStart(2, "0") });
  const ground = colour("background", "0c0e14", paint);
  const cover = h("input", { type: "range", min: 0, max: 255, value: parseInt(options.background.slice(6) || "db", 16), oninput: paint });

  async function download() {
    const { html } = await send("POST", "api/overlays", { url: url.value }).catch((error) => toast(error.message) ?? {});
    if (html) save(new Blob([html], { type: "text/html" }), "overlay.html");
  }

  put(root, h("div", { class: "editor" },
    panel("Overlay", "for OBS",
      choice("Source", "source", [["", "The first"], ...daemon.overview.sources.map((name) => [name, name])]),
      choice("Layout", "layout", [["card", "A card"], ["bar", "A bar"], ["text", "Only text"]]),
      choice("Position", "position", POSITIONS.map((name) => [name, name.replace("-", " ")])),
      labelled("Size", h("input", { type: "range", min: 16, max: 160, value: options.size, oninput: ({ target }) => show({ size: target.value }) })),
      h("fieldset", {}, h("legend", {}, "Shows"), h("div", { class: "choices" }, boxes)),
      h("div", { class: "colours" }, labelled("Text", plainColour("text", "ffffff")), labelled("Accent", plainColour("accent", "35e0d6")), labelled("Background", ground), labelled("Its opacity", cover)),
      h("div", { class: "toolbar" },
        button("Download the file", download, { class: "owner primary" }),
        button("Copy the URL", () => toast(copy(url.value) ? "Copied." : "Copy it by hand.")), url),
      h("p", { class: "hint" }, "Add the file to OBS as a browser source with Local file ticked: unlike the URL, it works if OBS starts first. Whoever has the file, or a URL with a token, can read the history."),
      readOnlyHint("download the file")),
    panel("Preview", "live, or with a made-up track while no music plays", stages)));
  const sizes = new ResizeObserver(() => stages.forEach((stage) => stage.style.setProperty("--scale", stage.clientWidth / WIDTH)));
  sizes.observe(stages[0]);
  signal.addEventListener("abort", () => sizes.disconnect());
  show();
}
