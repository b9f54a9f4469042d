// The forms for a station: its URL, the search in the station directory, and its settings.

import { daemon, send } from "./api.js";
import { button, h, modal, setChildren } from "./dom.js";

const TYPING_DELAY_MS = 700;

// Return a URL input that tests each URL that the user enters, with the element that shows the test's result.
// `onResult` is called with true if the stream plays, false if it does not, and null while that is unknown.
export function urlField(attributes, onResult = () => {}) {
  const result = h("p", { class: "pill message", role: "status", hidden: true });
  const field = h("input", { name: "input", type: "url", placeholder: "Paste the URL of a stream or a playlist", "aria-label": "URL", autocomplete: "off", ...attributes });
  let timer, statusCount = 0;

  function showStatus(tone, words, plays = null) {
    clearTimeout(timer);
    statusCount++;
    Object.assign(result, { hidden: !words }).dataset.tone = tone;
    setChildren(result, words);
    onResult(plays);
  }

  async function testUrl() {
    const input = field.value.trim();
    if (!input) return;
    showStatus("idle", "Testing the stream…");
    const countAtStart = statusCount;
    const answer = await send("POST", "api/trials", { input }).catch((error) => ({ problem: error.message }));
    if (countAtStart !== statusCount) return;
    if (answer.problem) showStatus("bad", answer.problem);
    else if (answer.plays) showStatus("good", answer.title ? `The stream works. Now playing: ${answer.title}` : "The stream works.", true);
    else showStatus("bad", `The stream does not work: ${answer.reason}`, false);
  }

  field.addEventListener("input", ({ inputType }) => {
    showStatus();
    timer = setTimeout(testUrl, inputType === "insertFromPaste" ? 0 : TYPING_DELAY_MS);
  });
  return { field, result, showStatus, testUrl };
}

// Return a form that searches Radio Browser, and calls `onChoice` with the station that the user chooses. Nothing is
// sent to Radio Browser until the user submits the form.
export function directorySearch(onChoice) {
  const searchField = h("input", { type: "search", placeholder: "Or search by genre or name", "aria-label": "Genre or name", required: true, maxlength: 200 });
  const results = h("div", { class: "found", role: "status" });
  const line = (station) => h("li", {},
    h("span", { class: "reason", dir: "auto" }, h("b", {}, station.name), " ",
      [station.country, station.codec, station.bitrate && `${station.bitrate} kbit/s`, station.tags.slice(0, 5).join(", ")].filter(Boolean).join(" · ")),
    button("Choose", () => setChildren(results) ?? onChoice(station)));
  let searchCount = 0;
  async function onsubmit(event) {
    event.preventDefault();
    const searchNumber = ++searchCount;
    setChildren(results, h("p", { class: "hint" }, "Searching…"));
    const { stations, problem } = await send("POST", "api/searches", { words: searchField.value }).catch((error) => ({ problem: error.message }));
    if (searchNumber !== searchCount) return;
    setChildren(results, problem ? h("p", { class: "pill message", "data-tone": "bad" }, problem)
      : stations.length ? h("ol", { class: "lines" }, stations.map(line)) : h("p", { class: "hint" }, "No working station was found. Search for fewer words."));
  }
  return h("form", { class: "directory", onsubmit }, h("div", { class: "toolbar" }, searchField, h("button", {}, "Search Radio Browser")), results);
}

// Open a dialog that edits a station's settings. Only the changed settings are passed to `save`, so that the other
// settings keep following the defaults in the configuration.
export function editStation({ name, settings }, save) {
  const url = urlField({ placeholder: "Leave empty to keep the URL" });
  const input = (name, value, attributes) => h("input", { name, value, ...attributes });
  const labelled = (words, ...fields) => h("label", { class: "field" }, h("span", {}, words), fields);
  const genres = Object.entries(daemon.overview.genres);
  const formatChoices = new Set([...genres.map(([genre]) => genre), ...genres.flatMap(([, styles]) => styles), "speech", ...settings.expect]);
  const dayparts = Object.entries(settings.dayparts ?? {}).map((pair) => pair.join(" ")).join(", ");
  const problem = h("p", { class: "pill message", "data-tone": "bad", role: "alert", hidden: true });
  const form = h("form", { onsubmit },
    h("h2", {}, name),
    labelled("URL", url.field), url.result,
    labelled("Time zone", input("timezone", settings.timezone, { list: "zones", placeholder: "The server's time zone" }),
      h("datalist", { id: "zones" }, Intl.supportedValuesOf("timeZone").map((value) => h("option", { value })))),
    labelled("Dayparts: a name and a start time for each", input("dayparts", dayparts, { placeholder: "Example: day 6:00, night 19:00" })),
    h("fieldset", {}, h("legend", {}, "Format: alert me if the station plays too little of these"),
      h("div", { class: "choices" }, [...formatChoices].map((value) =>
        h("label", {}, input("expect", value, { type: "checkbox", checked: settings.expect.includes(value) }), value === "speech" ? "talk" : value))),
      h("p", { class: "sentence" }, "Below", input("expect_share", Math.round(100 * settings.expect_share), { type: "number", min: 1, max: 100, required: true, "aria-label": "Share" }),
        "% in", input("expect_minutes", settings.expect_minutes, { type: "number", min: 0.25, max: 1440, step: "any", required: true, "aria-label": "Minutes" }), "minutes")),
    h("label", {}, input("clips", "yes", { type: "checkbox", checked: settings.clips !== false }), "Keep a short clip of each segment"),
    problem,
    h("div", { class: "actions" }, button("Cancel", () => dialog.close()), h("button", { class: "primary" }, "Save")));
  const before = valuesOf(form);
  const dialog = modal(form);

  async function onsubmit(event) {
    event.preventDefault();
    const changes = Object.entries(valuesOf(form)).filter(([key, value]) => JSON.stringify(value) !== JSON.stringify(before[key]));
    try {
      await save(Object.fromEntries(changes));
      dialog.close();
    } catch (error) {
      problem.hidden = false;
      setChildren(problem, error.message);
    }
  }
}

function valuesOf(form) {
  const data = new FormData(form);
  const text = (key) => data.get(key).trim() || null;
  const dayparts = text("dayparts")?.split(/[,;]/).filter((part) => part.trim()).map((part) => part.trim().match(/^(.*?)\s*(\S*)$/).slice(1));
  return {
    input: text("input"),
    timezone: text("timezone"),
    dayparts: dayparts ? Object.fromEntries(dayparts) : null,
    expect: data.getAll("expect"),
    expect_share: data.get("expect_share") / 100,
    expect_minutes: Number(data.get("expect_minutes")),
    clips: data.has("clips"),
  };
}
