// The Reports view: the shares of genres, music and talk, for each period and for each station.

import { apiUrl, downloadLink, get, keepLoaded } from "./api.js";
import { columnChart, formatPeriod, keyFigures, SERIES_BY_MIX, stackedBar, table } from "./charts.js";
import { button, emptyState, h, panel, select, setChildren, switcher } from "./dom.js";
import { noHistoryMessage, periodFromUrl, periodPicker, stationPicker } from "./filters.js";
import { legend, precisePercent } from "./labels.js";
import { currentUrlWith, goTo, query } from "./route.js";
import { addDays, formatDate } from "./times.js";

const GROUPINGS = [["day", "By day"], ["hour", "By hour"], ["hour-of-day", "By hour of the day"], ["daypart", "By daypart"], ["weekday", "By weekday"]];
const MIX_NAMES = { genres: "Genres", styles: "Styles", talk: "Music and talk" };
const MAX_PRINTED_ROWS = 200; // a longer table is printed only if the user has opened it

// Fill `root` with the Reports view. `signal` aborts when the user leaves the view.
export function reports(root, signal) {
  if (noHistoryMessage()) return setChildren(root, noHistoryMessage());
  const period = periodFromUrl();
  const requestParams = { ...period, by: query().get("by") ?? (addDays(period.since, 1) === period.until ? "hour" : "day") };
  const mix = Object.hasOwn(SERIES_BY_MIX, query().get("mix")) ? query().get("mix") : "genres";
  const [errorBox, body] = [h("div", {}, h("p", { class: "empty" }, "Calculating…")), h("div", { class: "stack" })];
  const download = (words, format) =>
    downloadLink(words, { href: apiUrl("api/report", { ...requestParams, format }), download: `${format === "csv" ? "report" : format} ${period.since}.csv` });
  setChildren(root,
    h("div", { class: "toolbar" }, stationPicker(period.source), periodPicker(period)),
    h("div", { class: "toolbar" },
      switcher("What to show", Object.entries(MIX_NAMES).map(([name, words]) => [words, currentUrlWith({ mix: name }), name === mix])),
      select("Group by", GROUPINGS, requestParams.by, (by) => goTo(currentUrlWith({ by }))),
      h("span", { class: "right" }, download("CSV", "csv"), button("Print", () => print()))),
    errorBox, body);
  addEventListener("beforeprint", () => body.querySelectorAll("details.short").forEach((details) => (details.open = true)), { signal });
  keepLoaded({ fetch: (signal) => get("api/report", requestParams, signal), draw, errorBox, signal });

  function draw({ sources, together, titles }) {
    const series = SERIES_BY_MIX[mix](together);
    const names = sources.length > 3 ? `${sources.length} stations` : sources.map(({ source }) => source).join(", ");
    const days = [...new Set([period.since, addDays(period.until, -1)])].map((date) => formatDate(date, { weekday: "short", year: "numeric" }));
    const zones = [...new Set(sources.map(({ timezone, since }) => timezone ?? `UTC${since.slice(19)}`))];
    const heading = h("h1", {}, names, h("small", {}, `${days.join(" to ")} · ${zones.length > 1 ? "each station in its own time zone" : zones}`));
    if (!together.monitored) return setChildren(body, heading, emptyState("Nothing was monitored in this period", "Choose other days, or other stations."));
    const groupingName = GROUPINGS.find(([by]) => by === requestParams.by)[1];
    const several = sources.length > 1;
    const dayparts = [...new Set(sources.map((report) => Object.entries(report.dayparts).map((pair) => pair.join(" from ")).join(", ")))];
    setChildren(body, heading, keyFigures(together),
      panel(groupingName, several && "all stations together", periodChart(together, series),
        requestParams.by === "daypart" && h("p", { class: "hint" }, dayparts.length > 1 ? "The dayparts start at different times for these stations." : dayparts)),
      several && panel("Side by side", "", sideBySide(sources, series), collapsibleTable("Station", sources.map((report) => [report.source, report]), series)),
      several && sources[0].periods && h("div", { class: "station-charts" }, sources.map((report) =>
        panel(report.source, `${precisePercent(report.monitored)} monitored`, report.monitored ? periodChart(report, series) : emptyState("Not monitored")))),
      panel("Most played", "", mostPlayed(titles), titles.length > 0 && h("div", { class: "actions" }, download("All titles as CSV", "titles"))));
  }
}

// Return a report's column chart, legend and table, without the series that have no time in the report.
function periodChart(report, series) {
  const visibleSeries = series.filter(({ share }) => share(report) > 0);
  return [
    columnChart(report.periods, visibleSeries),
    legend([...visibleSeries.map((entry) => ({ ...entry, share: entry.share(report) })), { label: "silence", words: "line under each column: time monitored", colour: "var(--dim)" }]),
    collapsibleTable("Period", report.periods.map((period) => [formatPeriod(period.period), period]), visibleSeries),
  ];
}

// Return a table that the user can expand. A long table, such as a month by the hour, is built only when it is opened.
function collapsibleTable(heading, rows, series) {
  const details = h("details", { class: rows.length <= MAX_PRINTED_ROWS && "short" }, h("summary", {}, "Table"));
  const addTable = () => details.children.length > 1 || details.append(table(heading, rows, series));
  if (rows.length <= MAX_PRINTED_ROWS) addTable();
  details.addEventListener("toggle", addTable);
  return details;
}

const sideBySide = (sources, series) =>
  h("div", { class: "side-by-side" },
    h("span"), h("span"), ["Music", "Talk", "Monitored"].map((words) => h("small", {}, words)),
    sources.map((report) => [
      h("a", { href: currentUrlWith({ source: report.source }) }, report.source), stackedBar(report, series),
      [report.music.share, report.talk.share].map((share) => h("span", {}, report.monitored ? precisePercent(share) : "–")), h("span", {}, precisePercent(report.monitored)),
    ]));

function mostPlayed(titles) {
  if (!titles.length) return h("p", { class: "hint" }, "No song titles were recorded in this period. Slogans and names of shows are not counted.");
  return h("ol", { class: "titles" }, titles.map(([title, plays]) => h("li", {}, h("span", { dir: "auto" }, title), h("b", {}, plays))));
}
