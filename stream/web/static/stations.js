// The Stations view, in which the owner adds, edits, pauses and removes stations.

import { daemon, get, keepLoaded, send } from "./api.js";
import { button, emptyState, h, modal, panel, readOnlyHint, setChildren, toast } from "./dom.js";
import { linkTo } from "./route.js";
import { directorySearch, editStation, urlField } from "./station-form.js";
import { SOURCE_STATUSES } from "./status.js";

const REFRESH_MS = 2000;

const pathOf = (name) => `api/sources/${encodeURIComponent(name)}`;

// Fill `root` with the Stations view, and keep the view up to date until `signal` aborts.
export function stations(root, signal) {
  const [errorBox, body] = [h("div"), h("div", { class: "stack" })];
  let drawnJson;
  const reload = keepLoaded({ fetch: (signal) => get("api/sources", {}, signal), draw, errorBox, signal, refreshMs: () => REFRESH_MS });
  setChildren(root, addStationForm(reload), readOnlyHint("add or change stations"), errorBox, body);

  function draw({ sources }) {
    const historyOnly = daemon.recordedSources.filter((name) => !sources.some((source) => source.name === name));
    if (drawnJson === (drawnJson = JSON.stringify([sources, historyOnly]))) return; // redrawing would lose the keyboard focus
    setChildren(body,
      panel("Current stations", String(sources.length), sources.length ? h("ol", { class: "lines" }, sources.map(stationLine)) : emptyState("No stations yet", "Paste a stream's URL to add a station.")),
      historyOnly.length > 0 && panel("Stations that are only in the history", "", h("div", { class: "choices" }, historyOnly.map((source) => h("a", { class: "button", href: linkTo({ view: "log", source }) }, source)))));
  }

  function stationLine(source) {
    const { name, settings } = source;
    const change = (method, values) => send(method, pathOf(name), values).catch((error) => toast(error.message)).then(reload);
    const [word, tone] = settings.paused ? ["Paused", "idle"] : SOURCE_STATUSES[source.status];
    const facts = [
      tone !== "good" && !settings.paused && source.reason,
      settings.expect.length && `expects ${settings.expect.join(", ")}`,
      settings.timezone,
      `model ${source.model}`,
      !source.kept && "not saved: removed when genrestream stops",
    ];
    return h("li", { class: "station", "data-name": name },
      h("a", { href: linkTo({ source: name }) }, name),
      h("span", { class: "pill", "data-tone": tone }, word),
      h("span", { class: "reason" }, facts.filter(Boolean).join(" · ")),
      h("span", { class: "owner tools" }, !source.added ? h("small", {}, "Set in the configuration") : [
        button("Edit", () => editStation(source, (changes) => send("PATCH", pathOf(name), changes).then(reload))),
        button(settings.paused ? "Resume" : "Pause", () => change("PATCH", { paused: !settings.paused })),
        button("Remove", () => {
          const dialog = modal(h("h2", {}, `Remove ${name}?`), h("p", {}, "The station's history is kept. To add the station again, you will need its URL."),
            h("div", { class: "actions" }, button("Cancel", () => dialog.close()), button("Remove", () => dialog.close() ?? change("DELETE"), { class: "primary" })));
        }),
      ]));
  }
}

function addStationForm(onAdded) {
  const add = h("button", { class: "primary" }, "Add");
  const url = urlField({ required: true }, (plays) => setChildren(add, plays === false ? "Add anyway" : "Add"));
  const name = h("input", { name: "name", placeholder: "Station name", "aria-label": "Name", required: true, maxlength: 64 });
  async function onsubmit(event) {
    event.preventDefault();
    add.disabled = true;
    try {
      const added = await send("POST", "api/sources", { name: name.value.trim(), input: url.field.value.trim() });
      form.reset();
      url.showStatus();
      toast(`Added ${added.name}.`);
      onAdded();
    } catch (error) {
      url.showStatus("bad", error.message);
    }
    add.disabled = false;
  }
  const form = h("form", { onsubmit }, h("div", { class: "toolbar addition" }, url.field, name, add), url.result);
  const search = directorySearch((station) => {
    url.field.value = station.url;
    name.value = station.name.replace(/[^\p{L}\p{N} .-]+/gu, " ").replace(/^[ .-]+| (?= )/g, "").slice(0, 64).trim();
    url.testUrl();
  });
  return h("section", { class: "owner panel" }, h("h2", {}, "Add a station"), form, search);
}
