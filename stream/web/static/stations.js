// The stations: adding, editing, pausing and removing them.

import { daemon, get, keepLoaded, send } from "./api.js";
import { button, empty, h, modal, panel, put, readOnlyHint, toast } from "./parts.js";
import { linkTo } from "./route.js";
import { directorySearch, editStation, urlField } from "./station-form.js";
import { CONDITIONS } from "./wording.js";

const REFRESH_MS = 2000;

const pathOf = (name) => `api/sources/${encodeURIComponent(name)}`;

export function stations(root, signal) {
  const [complaint, body] = [h("div"), h("div", { class: "stack" })];
  let drawn;
  const reload = keepLoaded({ fetch: (signal) => get("api/sources", {}, signal), draw, complaint, signal, again: () => REFRESH_MS });
  put(root, additionForm(reload), readOnlyHint("add or change stations"), complaint, body);

  function draw({ sources }) {
    const past = daemon.recorded.filter((name) => !sources.some((source) => source.name === name));
    if (drawn === (drawn = JSON.stringify([sources, past]))) return; // or the keyboard would lose its place
    put(body,
      panel("Listened to", String(sources.length), sources.length ? h("ol", { class: "lines" }, sources.map(line)) : empty("No stations yet", "Paste a stream's URL to add the first.")),
      past.length > 0 && panel("Only in the history", "", h("div", { class: "choices" }, past.map((source) => h("a", { class: "button", href: linkTo({ view: "log", source }) }, source)))));
  }

  function line(source) {
    const { name, settings } = source;
    const change = (method, values) => send(method, pathOf(name), values).catch((error) => toast(error.message)).then(reload);
    const [word, tone] = settings.paused ? ["Paused", "idle"] : CONDITIONS[source.status];
    const facts = [
      tone !== "good" && !settings.paused && source.reason,
      settings.expect.length && `expects ${settings.expect.join(", ")}`,
      settings.timezone,
      `model ${source.model}`,
      !source.kept && "ends with this run",
    ];
    return h("li", { class: "station", "data-name": name },
      h("a", { href: linkTo({ source: name }) }, name),
      h("span", { class: "pill", "data-tone": tone }, word),
      h("span", { class: "reason" }, facts.filter(Boolean).join(" · ")),
      h("span", { class: "owner tools" }, !source.added ? h("small", {}, "Set in the configuration") : [
        button("Edit", () => editStation(source, (changes) => send("PATCH", pathOf(name), changes).then(reload))),
        button(settings.paused ? "Resume" : "Pause", () => change("PATCH", { paused: !settings.paused })),
        button("Remove", () => {
          const dialog = modal(h("h2", {}, `Remove ${name}?`), h("p", {}, "Its history stays. To listen to it again, you will need its URL."),
            h("div", { class: "actions" }, button("Cancel", () => dialog.close()), button("Remove", () => dialog.close() ?? change("DELETE"), { class: "primary" })));
        }),
      ]));
  }
}

function additionForm(onAdded) {
  const add = h("button", { class: "primary" }, "Add");
  const url = urlField({ required: true }, (plays) => put(add, plays === false ? "Add anyway" : "Add"));
  const name = h("input", { name: "name", placeholder: "Its name", "aria-label": "Name", required: true, maxlength: 64 });
  async function onsubmit(event) {
    event.preventDefault();
    add.disabled = true;
    try {
      const added = await send("POST", "api/sources", { name: name.value.trim(), input: url.field.value.trim() });
      form.reset();
      url.say();
      toast(`Added ${added.name}.`);
      onAdded();
    } catch (error) {
      url.say("bad", error.message);
    }
    add.disabled = false;
  }
  const form = h("form", { onsubmit }, h("div", { class: "toolbar addition" }, url.field, name, add), url.verdict);
  const search = directorySearch((station) => {
    url.field.value = station.url;
    name.value = station.name.replace(/[^\p{L}\p{N} .-]+/gu, " ").replace(/^[ .-]+| (?= )/g, "").slice(0, 64).trim();
    url.tryOut();
  });
  return h("section", { class: "owner panel" }, h("h2", {}, "Add a station"), form, search);
}
