// Controls for choosing stations and a period, which several views share.

import { daemon } from "./api.js";
import { button, emptyState, h } from "./dom.js";
import { currentUrlWith, goTo, linkTo, query, replaceQuery } from "./route.js";
import { addDays, isDate } from "./times.js";

// Each preset is [text, first day, the day after the last], with days counted from today.
const PRESETS = [["Today", 0, 1], ["Yesterday", -1, 0], ["7 days", -6, 1], ["30 days", -29, 1]];

// Return a message to show in place of a view if there is no history to show. Otherwise return null.
export function noHistoryMessage() {
  if (!daemon.overview.history) return emptyState("The history is turned off", "genrestream was started with --no-history.");
  if (daemon.recordedSources.length) return null;
  return emptyState("Nothing is recorded yet", "Recording starts when genrestream listens to a station or a sound card. ",
    h("a", { href: linkTo({ view: "stations" }) }, "Add a station"));
}

// Return today's date at the chosen stations, or at all stations if none is chosen. If the dates differ, return the
// latest.
export function today() {
  const days = query().getAll("source").map((source) => daemon.overview.today[source]).filter(isDate);
  return (days.length ? days : Object.values(daemon.overview.today)).sort().at(-1);
}

// Return the stations and the period that the URL names; the default is the last 7 days. Missing dates are written into
// the URL, so that a shared link still shows the same days tomorrow.
export function periodFromUrl() {
  if (!isDate(query().get("since"))) replaceQuery({ since: addDays(today(), -6), until: null });
  if (query().get("since") > today()) replaceQuery({ since: today(), until: null }); // the date is still in the future in this station's time zone
  if (!isDate(query().get("until"))) replaceQuery({ until: addDays(today(), 1) });
  return { source: query().getAll("source"), since: query().get("since"), until: query().get("until") };
}

// Return a date input that calls `onDate` with each new date. A half-typed date can be a valid but unwanted date, so
// typing takes effect only when the user presses Enter or leaves the field.
export function dateField(name, value, onDate) {
  let typing = false;
  const commit = () => field.value !== value && isDate(field.value) && onDate((value = field.value));
  const field = h("input", {
    type: "date", "aria-label": name, value, max: today(), required: true,
    onblur: commit,
    onchange: () => typing || commit(),
    onkeydown: ({ key }) => (key === "Enter" ? commit() : (typing = true)),
    onpointerdown: () => (typing = false),
  });
  return field;
}

export function periodPicker({ since, until }) {
  const presets = PRESETS.map(([words, ...days]) => {
    const [from, to] = days.map((count) => addDays(today(), count));
    return h("a", { href: currentUrlWith({ since: from, until: to }), "aria-current": from === since && to === until && "true" }, words);
  });
  return [
    h("div", { class: "switcher", role: "group", "aria-label": "Period" }, presets),
    h("span", { class: "dates" },
      dateField("First day", since, (day) => goTo(currentUrlWith({ since: day, until: [until, addDays(day, 1)].sort()[1] }))),
      "to",
      dateField("Last day", addDays(until, -1), (day) => goTo(currentUrlWith({ since: [since, day].sort()[0], until: addDays(day, 1) })))),
  ];
}

export function stationPicker(chosen) {
  const boxes = daemon.recordedSources.map((name) => h("input", { type: "checkbox", value: name, checked: chosen.includes(name) }));
  const show = (names) => goTo(currentUrlWith({ source: names }));
  const words = chosen.length === 1 ? chosen[0] : `${chosen.length || "All"} stations`;
  return h("details", { class: "picker" },
    h("summary", { class: "button" }, words),
    h("div", { class: "panel" },
      h("div", { class: "names" }, boxes.map((box) => h("label", {}, box, box.value))),
      h("div", { class: "actions" },
        button("All", () => show([])),
        button("Show selected", () => show(boxes.filter((box) => box.checked).map((box) => box.value)), { class: "primary" }))));
}
