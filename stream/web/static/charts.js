// Charts and tables for reports. A "series" is one category of a chart, such as a genre. A series has a `label`, its
// displayed name in `words`, a `colour`, and a function `share` that returns the category's share of a report.

import { h, setChildren } from "./dom.js";
import { colourOf, isGenre, labelText, precisePercent, sortLabels } from "./labels.js";
import { axis } from "./timeline.js";
import { formatDate, formatDuration, isDate } from "./times.js";

const MAX_TICKS = 12;

const shareOf = (table, name) => (Object.hasOwn(table, name) ? table[name].share : 0);
const labelSeries = (label) => ({ label, words: labelText(label), colour: colourOf(label), share: (report) => shareOf(report.shares, label) });
const isMusic = (label) => isGenre(label) || label === "unsure";

// The ways to divide a report's time into categories. Each function returns series that cover all monitored time.
export const SERIES_BY_MIX = {
  genres: (total) => sortLabels(Object.keys(total.shares)).map(labelSeries),
  styles(total) {
    const shareWithStyle = (report) => Object.values(report.styles).reduce((sum, { share }) => sum + share, 0);
    const styles = Object.keys(total.styles).map((label) => ({ ...labelSeries(label), share: (report) => shareOf(report.styles, label) }));
    const rest = { ...labelSeries("unsure"), words: "other music", share: (report) => Math.max(report.music.share - shareWithStyle(report), 0) };
    return [...styles, rest, ...SERIES_BY_MIX.talk(total).slice(1)];
  },
  talk: (total) => [
    { label: "unsure", words: "music", colour: "var(--accent)", share: (report) => report.music.share },
    ...sortLabels(Object.keys(total.shares)).filter((label) => !isMusic(label)).map(labelSeries),
  ],
};

// Return the row of panels with the shares of music, talk, off-air time and monitored time.
export function keyFigures(report) {
  const shareText = (portion) => (report.monitored ? precisePercent(portion?.share ?? 0) : "–");
  const figure = (name, value, note) => h("div", { class: "panel", "data-figure": name }, h("h2", {}, name), h("output", {}, value), h("small", {}, note));
  const durationText = (portion) => (portion?.seconds ? formatDuration(portion.seconds) : "none");
  const offAir = report.shares["off air"];
  const missed = report.not_monitored_seconds;
  return h("div", { class: "key-figures" },
    figure("Music", shareText(report.music), durationText(report.music)),
    figure("Talk", shareText(report.talk), durationText(report.talk)),
    figure("Off air", shareText(offAir), durationText(offAir)),
    figure("Monitored", precisePercent(report.monitored), missed >= 1 ? `${formatDuration(missed)} missing` : "the whole period"));
}

// Return the text to show for a report's period, which may be a date, an hour, a weekday or a daypart.
export function formatPeriod(name, short = false) {
  if (isDate(name)) return formatDate(name, short ? {} : undefined);
  if (isDate(name.slice(0, 10))) return `${formatDate(name)} ${name.slice(11)}`;
  return short && /^[A-Z][a-z]+day$/.test(name) ? name.slice(0, 3) : name;
}

// Return a chart with one stacked column for each period. The line under a column shows how much was monitored.
export function columnChart(periods, series) {
  const gap = periods.length > 60 ? 0 : 0.08;
  const tops = periods.map(() => 0);
  const layers = series.map(({ colour, share }) => {
    const boxes = periods.map((period, x) => {
      const height = share(period);
      tops[x] += height;
      return height ? `M${x + gap} ${1 - tops[x]}h${1 - 2 * gap}v${height}h${2 * gap - 1}z` : "";
    });
    return h("path", { d: boxes.join(""), style: { fill: colour } });
  });
  const coverage = periods.map(({ monitored }, x) => `M${x + gap} 1.02h${(1 - 2 * gap) * monitored}v.015h${(2 * gap - 1) * monitored}z`);
  const [caption, cursor] = [h("p", { class: "caption" }), h("div", { class: "cursor", hidden: true })];
  function showPeriodAt(event) {
    const box = event.currentTarget.getBoundingClientRect();
    const x = Math.min(Math.max(Math.floor(((event.clientX - box.left) / box.width) * periods.length), 0), periods.length - 1);
    const parts = series.filter(({ share }) => share(periods[x]) >= 0.0005).map(({ words, share }) => `${words} ${precisePercent(share(periods[x]))}`);
    Object.assign(cursor, { hidden: false }).style.cssText = `left: ${(100 * x) / periods.length}%; width: ${100 / periods.length}%`;
    setChildren(caption, h("b", {}, formatPeriod(periods[x].period)), ` · ${[`${precisePercent(periods[x].monitored)} monitored`, ...parts].join(" · ")}`);
  }
  return h("div", { class: "chart" },
    h("div", { class: "scale", "aria-hidden": "true" }, ["100%", "50%", "0"].map((words) => h("span", {}, words))),
    h("div", { class: "plot", onpointermove: showPeriodAt, onpointerdown: showPeriodAt },
      h("svg", { viewBox: `0 0 ${periods.length} 1.04`, preserveAspectRatio: "none", role: "img", "aria-label": "Shares by period; the table below has the numbers" },
        layers, h("path", { d: coverage.join(""), class: "coverage" })),
      cursor),
    h("div", { class: "under" }, periodAxis(periods), caption));
}

// Return the axis of a column chart. If there are more than two days of hours, only midnights get a tick.
function periodAxis(periods) {
  const hours = periods.length > 48 && periods[0].period.length > 10;
  const candidates = periods.map(({ period }, x) => [period, x]).filter(([name]) => !hours || name.endsWith(" 00:00"));
  const stride = Math.ceil(candidates.length / MAX_TICKS);
  const words = (name) => (hours ? formatPeriod(name.slice(0, 10), true) : isDate(name.slice(0, 10)) && name.length > 10 ? name.slice(11, 16) : formatPeriod(name, true));
  const ticks = candidates.filter(([, x], index) => index % stride === 0 && !(hours && x > 0.95 * periods.length));
  const crowded = ticks.reduce((letters, [name]) => letters + words(name).length + 1, 0) > 44;
  const element = axis(ticks.map(([name, x], index) => [(x + (hours ? 0 : 0.5)) / periods.length, words(name), crowded && index % (ticks.length > 10 ? 3 : 2)]));
  element.classList.toggle("centred", !hours);
  return element;
}

// Return one horizontal stacked bar with the shares of a report.
export const stackedBar = (report, series) =>
  h("div", { class: "bar" }, series.filter(({ share }) => share(report)).map(({ words, colour, share }) =>
    h("span", { title: `${words} ${precisePercent(share(report))}`, style: { width: `${100 * share(report)}%`, background: colour } })));

// Return a table of shares. Each of `rows` is a pair of the row's name and its report.
export function table(heading, rows, series) {
  const cell = (report, share) => h("td", {}, report.monitored ? precisePercent(share) : "–");
  const others = series.filter(({ words }) => words !== "music" && words !== "talk");
  return h("div", { class: "scroller" }, h("table", {},
    h("thead", {}, h("tr", {}, [heading, "monitored", "music", "talk", ...others.map(({ words }) => words)].map((words) => h("th", {}, words)))),
    h("tbody", {}, rows.map(([name, report]) => h("tr", {},
      h("th", {}, name), h("td", {}, precisePercent(report.monitored)), cell(report, report.music.share), cell(report, report.talk.share),
      others.map(({ share }) => cell(report, share(report))))))));
}
