// One station's day or week: when it played what, and the list of it.

import { apiUrl, daemon, downloadLink, get, keepLoaded } from "./api.js";
import { axis, band } from "./band.js";
import { keyFigures } from "./charts.js";
import { chooseLabel, correct, undo } from "./correcting.js";
import { dateField, today, withoutHistory } from "./filters.js";
import { inOrder, legend, nameOf, wordFor } from "./labels.js";
import { button, empty, h, panel, put, select, switcher } from "./parts.js";
import { changed, go, query, remember } from "./route.js";
import { outageLine, segmentLine, toggleClip } from "./segments.js";
import { addDays, dateWords, isDate, mondayOf } from "./times.js";

const PAGE = 200;
const REFRESH_MS = 10_000;
const TYPING_MS = 200;

export function log(root, signal) {
  if (withoutHistory()) return put(root, withoutHistory());
  if (!query().get("source")) remember({ source: daemon.recorded[0] });
  if (!isDate(query().get("day")) || query().get("day") > today()) remember({ day: today() });
  const [source, day, week] = [query().get("source"), query().get("day"), query().has("week")];
  const since = week ? mondayOf(day) : day;
  const until = addDays(since, week ? 7 : 1);
  const asked = () => ({ source, since, until, q: query().get("q"), label: query().get("label") });
  const [complaint, overview, tools, list] = [h("div"), h("div", { class: "stack" }), h("span", { class: "owner bulk" }), h("div")];
  const [labels, count, csv] = [h("span"), h("span"), downloadLink("CSV", { download: `${source} ${since}.csv` })];
  const chosen = new Set();
  let answer, typing, shown = PAGE, pickedOutage = null;

  const search = h("input", {
    type: "search", placeholder: "Search titles and genres", "aria-label": "Search", value: query().get("q"),
    oninput: () => {
      clearTimeout(typing);
      typing = setTimeout(() => signal.aborted || filter({ q: search.value }), TYPING_MS);
    },
  });
  const listPanel = panel("Segments", count, h("div", { class: "toolbar" }, search, labels, csv, tools), list);
  listPanel.hidden = true;
  put(root, toolbar(source, day, week, until), complaint, overview, listPanel);
  signal.addEventListener("abort", () => toggleClip(null));
  const reload = keepLoaded({
    fetch: (signal) => get("api/segments", asked(), signal),
    draw, complaint, signal,
    again: ({ now, days }) => now < days.at(-1)[2] + 60 && REFRESH_MS,
  });

  function filter(values) {
    remember(values);
    chosen.clear();
    shown = PAGE;
    reload();
  }

  function draw(latest) {
    const sameLabels = answer && String(labelsIn(answer)) === String(labelsIn(latest));
    answer = latest;
    listPanel.hidden = false;
    csv.href = apiUrl("api/segments", { ...asked(), format: "csv" });
    if (!sameLabels) {
      const options = [["", "All labels"], ["music", "All music"], ...labelsIn(answer).map((label) => [label, wordFor(label)])];
      put(labels, select("Label", options, query().get("label") ?? "", (label) => filter({ label })));
    }
    drawTimeline();
    drawList();
  }

  function drawTimeline() {
    const picked = answer.segments.find((segment) => segment.id && segment.id === query().get("at"));
    const onPick = (item) => {
      remember({ at: item?.id });
      pickedOutage = item?.reason ? item : null;
      drawTimeline();
    };
    const bands = answer.days.map(([date, since, until]) => [
      week && h("a", { class: "day", href: changed({ day: date, week: null, at: null }) }, dateWords(date, { weekday: "short", month: undefined })),
      h("div", {}, band({ ...answer, since, until, picked: picked?.id, onPick }),
        (!week || until - since !== 86_400 || date === answer.days.at(-1)[0]) && hourAxis(answer.hours, since, until)),
    ]);
    const names = inOrder([...new Set([...answer.segments.map(nameOf), ...answer.outages.map(() => "off air")])].sort());
    const detail = picked ? line(picked, false) : pickedOutage && outageLine(pickedOutage, { withDay: week });
    put(overview, keyFigures(answer),
      panel("Timeline", answer.timezone, h("div", { class: week ? "bands week" : "bands" }, bands),
        h("ol", { class: "lines detail" }, detail),
        legend([...names.map((label) => ({ label })), { label: "silence", words: "not monitored", colour: "var(--page)" }])));
  }

  function drawList() {
    const matches = answer.segments.filter((segment) => segment.match);
    const filtered = query().get("q") || query().get("label");
    const items = [...matches, ...(filtered ? [] : answer.outages)].sort((a, b) => a.from - b.from);
    if (answer.now < answer.days.at(-1)[2]) items.reverse(); // what is on now comes first
    const focused = document.activeElement.closest(".line");
    const place = focused && [...focused.querySelectorAll("button, input")].indexOf(document.activeElement);
    put(count, filtered ? `${matches.length} of ${answer.segments.length}` : String(matches.length));
    put(list,
      h("ol", { class: "lines" }, items.slice(0, shown).map((item) => (item.label ? line(item, true) : outageLine(item, { withDay: week })))),
      !items.length && empty(filtered ? "Nothing matches" : "Nothing was recorded", filtered ? "Try fewer words, or all labels." : "genrestream was not listening to this station then."),
      items.length > shown && button(`Show more (${items.length - shown} left)`, () => drawList((shown += 2 * PAGE)), { class: "more" }));
    [...list.querySelectorAll(".line")].find((own) => focused && own.dataset.id === focused.dataset.id)
      ?.querySelectorAll("button, input")[place]?.focus({ preventScroll: true });
    drawTools(matches);
  }

  function drawTools(matches) {
    const choose = (ids) => {
      chosen.clear();
      ids.filter(Boolean).forEach((id) => chosen.add(id));
      drawList();
    };
    put(tools, chosen.size
      ? [h("b", {}, `${chosen.size} chosen`), button("Confirm", () => apply([...chosen], {})),
        button("Change…", () => change([...chosen]), { class: "primary" }), button("Clear", () => choose([]))]
      : matches.length > 0 && button("Choose all", () => choose(matches.map((segment) => segment.id))));
  }

  function line(segment, listed) {
    const { id } = segment;
    const onchange = ({ target }) => {
      chosen[target.checked ? "add" : "delete"](id);
      drawTools(answer.segments.filter((own) => own.match));
    };
    return segmentLine(segment, {
      withDay: week,
      before: id && listed && h("input", { type: "checkbox", "aria-label": "Choose", checked: chosen.has(id), onchange }),
      after: id && [
        segment.corrected === "owner"
          ? button("Undo", () => undo(segment.change, id).then(reload))
          : button("Confirm", () => apply([id], {})),
        button("Change", () => change([id])),
      ],
    });
  }

  async function change(ids) {
    const label = await chooseLabel(ids.length === 1 ? "What is it?" : `What are these ${ids.length} segments?`);
    if (label) apply(ids, label);
  }

  function apply(ids, label) {
    ids.forEach((id) => chosen.delete(id));
    correct(ids, label, reload);
  }
}

const labelsIn = ({ shares, styles }) =>
  [...new Set([...inOrder([...Object.keys(shares), ...Object.keys(styles)].sort()), "corrected", query().get("label")])]
    .filter((label) => label && label !== "off air" && label !== "music");

function hourAxis(hours, since, until) {
  const ticks = hours
    .filter(([name, start]) => start >= since && start < until && name.slice(11, 13) % 3 === 0 && !name.endsWith("again"))
    .map(([name, start]) => [(start - since) / (until - since), name.slice(11, 16), name.slice(11, 13) % 6]);
  return axis(ticks);
}

function toolbar(source, day, week, until) {
  const to = (values) => changed({ at: null, ...values });
  const step = week ? 7 : 1;
  return h("div", { class: "toolbar" },
    select("Station", [...new Set([...daemon.recorded, source])].map((name) => [name, name]), source, (name) => go(to({ source: name, day: day === today() ? null : day }))),
    switcher("Length", [["Day", to({ week: null }), !week], ["Week", to({ week: "1" }), week]]),
    h("span", { class: "dates" },
      h("a", { class: "button", href: to({ day: addDays(day, -step) }), "aria-label": "Earlier" }, "‹"),
      dateField("Day", day, (date) => go(to({ day: date }))),
      h("a", { class: "button", href: until <= today() && to({ day: [addDays(day, step), today()].sort()[0] }), "aria-label": "Later" }, "›"),
      h("a", { class: "button", href: day !== today() && to({ day: today() }) }, "Today")));
}
