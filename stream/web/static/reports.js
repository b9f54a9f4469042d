// How stations' time divides, by period and side by side.

import { apiUrl, downloadLink, get, keepLoaded } from "./api.js";
import { bar, columns, keyFigures, MIXES, periodWords, table } from "./charts.js";
import { periodPicker, settlePeriod, stationPicker, withoutHistory } from "./filters.js";
import { fine, legend } from "./labels.js";
import { button, empty, h, panel, put, select, switcher } from "./parts.js";
import { changed, go, query } from "./route.js";
import { addDays, dateWords } from "./times.js";

const DIVISIONS = [["day", "By day"], ["hour", "By hour"], ["hour-of-day", "By hour of the day"], ["daypart", "By daypart"], ["weekday", "By weekday"]];
const MIX_WORDS = { genres: "Genres", styles: "Styles", talk: "Music and talk" };
const PRINTED_ROWS = 200; // a longer table is printed only if it was opened

export function reports(root, signal) {
  if (withoutHistory()) return put(root, withoutHistory());
  const period = settlePeriod();
  const asked = { ...period, by: query().get("by") ?? (addDays(period.since, 1) === period.until ? "hour" : "day") };
  const mix = Object.hasOwn(MIXES, query().get("mix")) ? query().get("mix") : "genres";
  const [complaint, body] = [h("div", {}, h("p", { class: "empty" }, "Adding up…")), h("div", { class: "stack" })];
  const download = (words, format) =>
    downloadLink(words, { href: apiUrl("api/report", { ...asked, format }), download: `${format === "csv" ? "report" : format} ${period.since}.csv` });
  put(root,
    h("div", { class: "toolbar" }, stationPicker(period.source), periodPicker(period)),
    h("div", { class: "toolbar" },
      switcher("What to show", Object.entries(MIX_WORDS).map(([name, words]) => [words, changed({ mix: name }), name === mix])),
      select("Division", DIVISIONS, asked.by, (by) => go(changed({ by }))),
      h("span", { class: "right" }, download("CSV", "csv"), button("Print", () => print()))),
    complaint, body);
  addEventListener("beforeprint", () => body.querySelectorAll("details.short").forEach((own) => (own.open = true)), { signal });
  keepLoaded({ fetch: (signal) => get("api/report", asked, signal), draw, complaint, signal });

  function draw({ sources, together, titles }) {
    const series = MIXES[mix](together);
    const names = sources.length > 3 ? `${sources.length} stations` : sources.map(({ source }) => source).join(", ");
    const days = [...new Set([period.since, addDays(period.until, -1)])].map((date) => dateWords(date, { weekday: "short", year: "numeric" }));
    const zones = [...new Set(sources.map(({ timezone, since }) => timezone ?? `UTC${since.slice(19)}`))];
    const heading = h("h1", {}, names, h("small", {}, `${days.join(" to ")} · ${zones.length > 1 ? "each in its own time zone" : zones}`));
    if (!together.monitored) return put(body, heading, empty("Nothing was monitored in this period", "Choose other days, or other stations."));
    const division = DIVISIONS.find(([by]) => by === asked.by)[1];
    const several = sources.length > 1;
    const dayparts = [...new Set(sources.map((own) => Object.entries(own.dayparts).map((pair) => pair.join(" from ")).join(", ")))];
    put(body, heading, keyFigures(together),
      panel(division, several && "all of them together", divided(together, series),
        asked.by === "daypart" && h("p", { class: "hint" }, dayparts.length > 1 ? "Each station counts by its own dayparts." : dayparts)),
      several && panel("Side by side", "", sideBySide(sources, series), figures("Station", sources.map((own) => [own.source, own]), series)),
      several && sources[0].periods && h("div", { class: "multiples" }, sources.map((own) =>
        panel(own.source, `${fine(own.monitored)} monitored`, own.monitored ? divided(own, series) : empty("Not monitored")))),
      panel("Most played", "", mostPlayed(titles), titles.length > 0 && h("div", { class: "actions" }, download("All titles as CSV", "titles"))));
  }
}

function divided(report, series) {
  const own = series.filter(({ share }) => share(report) > 0);
  return [
    columns(report.periods, own),
    legend([...own.map((entry) => ({ ...entry, share: entry.share(report) })), { label: "silence", words: "monitored, under each column", colour: "var(--dim)" }]),
    figures("Period", report.periods.map((period) => [periodWords(period.period), period]), own),
  ];
}

// A month by the hour is a large table, so it is made when it is asked for.
function figures(heading, rows, series) {
  const details = h("details", { class: rows.length <= PRINTED_ROWS && "short" }, h("summary", {}, "Figures"));
  const fill = () => details.children.length > 1 || details.append(table(heading, rows, series));
  if (rows.length <= PRINTED_ROWS) fill();
  details.addEventListener("toggle", fill);
  return details;
}

const sideBySide = (sources, series) =>
  h("div", { class: "side-by-side" },
    h("span"), h("span"), ["Music", "Talk", "Monitored"].map((words) => h("small", {}, words)),
    sources.map((own) => [
      h("a", { href: changed({ source: own.source }) }, own.source), bar(own, series),
      [own.music.share, own.talk.share].map((share) => h("span", {}, own.monitored ? fine(share) : "–")), h("span", {}, fine(own.monitored)),
    ]));

function mostPlayed(titles) {
  if (!titles.length) return h("p", { class: "hint" }, "No songs were named in this period. Slogans and names of shows are not counted.");
  return h("ol", { class: "titles" }, titles.map(([title, plays]) => h("li", {}, h("span", { dir: "auto" }, title), h("b", {}, plays))));
}
