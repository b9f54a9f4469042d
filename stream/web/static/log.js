// The Log view: one day or one week of a station, as a timeline and as a list of segments.

import { apiUrl, daemon, downloadLink, get, keepLoaded } from "./api.js";
import { keyFigures } from "./charts.js";
import { chooseLabel, correctSegments, undo } from "./corrections.js";
import { button, emptyState, h, panel, select, setChildren, switcher } from "./dom.js";
import { dateField, noHistoryMessage, today } from "./filters.js";
import { labelText, legend, mostSpecificLabel, sortLabels } from "./labels.js";
import { currentUrlWith, goTo, query, replaceQuery } from "./route.js";
import { outageLine, segmentLine, toggleClip } from "./segments.js";
import { axis, timelineBand } from "./timeline.js";
import { addDays, formatDate, isDate, mondayOf } from "./times.js";

const PAGE_SIZE = 200;
const REFRESH_MS = 10_000;
const TYPING_DELAY_MS = 200;

// Fill `root` with the Log view, and keep the view up to date until `signal` aborts.
export function log(root, signal) {
  if (noHistoryMessage()) return setChildren(root, noHistoryMessage());
  if (!query().get("source")) replaceQuery({ source: daemon.recordedSources[0] });
  if (!isDate(query().get("day")) || query().get("day") > today()) replaceQuery({ day: today() });
  const [source, day, week] = [query().get("source"), query().get("day"), query().has("week")];
  const since = week ? mondayOf(day) : day;
  const until = addDays(since, week ? 7 : 1);
  const requestParams = () => ({ source, since, until, q: query().get("q"), label: query().get("label") });
  const [errorBox, overview, bulkTools, list] = [h("div"), h("div", { class: "stack" }), h("span", { class: "owner bulk" }), h("div")];
  const [labelFilter, count, csv] = [h("span"), h("span"), downloadLink("CSV", { download: `${source} ${since}.csv` })];
  const selectedIds = new Set();
  let answer, typingTimer, shownCount = PAGE_SIZE, pickedOutage = null;

  const search = h("input", {
    type: "search", placeholder: "Search titles and genres", "aria-label": "Search", value: query().get("q"),
    oninput: () => {
      clearTimeout(typingTimer);
      typingTimer = setTimeout(() => signal.aborted || filter({ q: search.value }), TYPING_DELAY_MS);
    },
  });
  const listPanel = panel("Segments", count, h("div", { class: "toolbar" }, search, labelFilter, csv, bulkTools), list);
  listPanel.hidden = true;
  setChildren(root, toolbar(source, day, week, until), errorBox, overview, listPanel);
  signal.addEventListener("abort", () => toggleClip(null));
  const reload = keepLoaded({
    fetch: (signal) => get("api/segments", requestParams(), signal),
    draw, errorBox, signal,
    refreshMs: ({ now, days }) => now < days.at(-1)[2] + 60 && REFRESH_MS,
  });

  function filter(values) {
    replaceQuery(values);
    selectedIds.clear();
    shownCount = PAGE_SIZE;
    reload();
  }

  function draw(latest) {
    const sameLabels = answer && String(labelsIn(answer)) === String(labelsIn(latest));
    answer = latest;
    listPanel.hidden = false;
    csv.href = apiUrl("api/segments", { ...requestParams(), format: "csv" });
    if (!sameLabels) {
      const options = [["", "All labels"], ["music", "All music"], ...labelsIn(answer).map((label) => [label, labelText(label)])];
      setChildren(labelFilter, select("Label", options, query().get("label") ?? "", (label) => filter({ label })));
    }
    drawTimeline();
    drawList();
  }

  function drawTimeline() {
    const picked = answer.segments.find((segment) => segment.id && segment.id === query().get("at"));
    const onPick = (item) => {
      replaceQuery({ at: item?.id });
      pickedOutage = item?.reason ? item : null;
      drawTimeline();
    };
    const bands = answer.days.map(([date, since, until]) => [
      week && h("a", { class: "day", href: currentUrlWith({ day: date, week: null, at: null }) }, formatDate(date, { weekday: "short", month: undefined })),
      h("div", {}, timelineBand({ ...answer, since, until, picked: picked?.id, onPick }),
        (!week || until - since !== 86_400 || date === answer.days.at(-1)[0]) && hourAxis(answer.hours, since, until)),
    ]);
    const names = sortLabels([...new Set([...answer.segments.map(mostSpecificLabel), ...answer.outages.map(() => "off air")])].sort());
    const detail = picked ? logLine(picked, false) : pickedOutage && outageLine(pickedOutage, { withDay: week });
    setChildren(overview, keyFigures(answer),
      panel("Timeline", answer.timezone, h("div", { class: week ? "bands week" : "bands" }, bands),
        h("ol", { class: "lines detail" }, detail),
        legend([...names.map((label) => ({ label })), { label: "silence", words: "not monitored", colour: "var(--page)" }])));
  }

  function drawList() {
    const matches = answer.segments.filter((segment) => segment.match);
    const filtered = query().get("q") || query().get("label");
    const items = [...matches, ...(filtered ? [] : answer.outages)].sort((a, b) => a.from - b.from);
    if (answer.now < answer.days.at(-1)[2]) items.reverse(); // the period includes the present, so list the newest first
    const focused = document.activeElement.closest(".line");
    const focusIndex = focused && [...focused.querySelectorAll("button, input")].indexOf(document.activeElement);
    setChildren(count, filtered ? `${matches.length} of ${answer.segments.length}` : String(matches.length));
    setChildren(list,
      h("ol", { class: "lines" }, items.slice(0, shownCount).map((item) => (item.label ? logLine(item, true) : outageLine(item, { withDay: week })))),
      !items.length && emptyState(filtered ? "Nothing matches" : "Nothing was recorded", filtered ? "Search for fewer words, or choose All labels." : "genrestream was not listening to this station during this period."),
      items.length > shownCount && button(`Show more (${items.length - shownCount} left)`, () => drawList((shownCount += 2 * PAGE_SIZE)), { class: "more" }));
    [...list.querySelectorAll(".line")].find((row) => focused && row.dataset.id === focused.dataset.id)
      ?.querySelectorAll("button, input")[focusIndex]?.focus({ preventScroll: true });
    drawBulkTools(matches);
  }

  function drawBulkTools(matches) {
    const selectOnly = (ids) => {
      selectedIds.clear();
      ids.filter(Boolean).forEach((id) => selectedIds.add(id));
      drawList();
    };
    setChildren(bulkTools, selectedIds.size
      ? [h("b", {}, `${selectedIds.size} selected`), button("Confirm", () => apply([...selectedIds], {})),
        button("Change…", () => change([...selectedIds]), { class: "primary" }), button("Clear", () => selectOnly([]))]
      : matches.length > 0 && button("Select all", () => selectOnly(matches.map((segment) => segment.id))));
  }

  // Return a segment's row with the owner's buttons. Only a row that is `listed` in the list of segments gets a
  // checkbox.
  function logLine(segment, listed) {
    const { id } = segment;
    const onchange = ({ target }) => {
      selectedIds[target.checked ? "add" : "delete"](id);
      drawBulkTools(answer.segments.filter((other) => other.match));
    };
    return segmentLine(segment, {
      withDay: week,
      before: id && listed && h("input", { type: "checkbox", "aria-label": "Select", checked: selectedIds.has(id), onchange }),
      after: id && [
        segment.corrected === "owner"
          ? button("Undo", () => undo(segment.change, id).then(reload))
          : button("Confirm", () => apply([id], {})),
        button("Change", () => change([id])),
      ],
    });
  }

  async function change(ids) {
    const label = await chooseLabel(ids.length === 1 ? "Choose the correct label" : `Choose the label for ${ids.length} segments`);
    if (label) apply(ids, label);
  }

  function apply(ids, label) {
    ids.forEach((id) => selectedIds.delete(id));
    correctSegments(ids, label, reload);
  }
}

// Return the labels that the label filter offers for a reply from the daemon.
const labelsIn = ({ shares, styles }) =>
  [...new Set([...sortLabels([...Object.keys(shares), ...Object.keys(styles)].sort()), "corrected", query().get("label")])]
    .filter((label) => label && label !== "off air" && label !== "music");

function hourAxis(hours, since, until) {
  const ticks = hours
    .filter(([name, start]) => start >= since && start < until && name.slice(11, 13) % 3 === 0 && !name.endsWith("again"))
    .map(([name, start]) => [(start - since) / (until - since), name.slice(11, 16), name.slice(11, 13) % 6]);
  return axis(ticks);
}

function toolbar(source, day, week, until) {
  const urlWith = (values) => currentUrlWith({ at: null, ...values });
  const step = week ? 7 : 1;
  return h("div", { class: "toolbar" },
    select("Station", [...new Set([...daemon.recordedSources, source])].map((name) => [name, name]), source, (name) => goTo(urlWith({ source: name, day: day === today() ? null : day }))),
    switcher("Length", [["Day", urlWith({ week: null }), !week], ["Week", urlWith({ week: "1" }), week]]),
    h("span", { class: "dates" },
      h("a", { class: "button", href: urlWith({ day: addDays(day, -step) }), "aria-label": "Earlier" }, "‹"),
      dateField("Day", day, (date) => goTo(urlWith({ day: date }))),
      h("a", { class: "button", href: until <= today() && urlWith({ day: [addDays(day, step), today()].sort()[0] }), "aria-label": "Later" }, "›"),
      h("a", { class: "button", href: day !== today() && urlWith({ day: today() }) }, "Today")));
}
