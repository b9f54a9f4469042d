// The Alerts view: active and past alerts, and a button that sends a test alert.

import { daemon, get, keepLoaded, send } from "./api.js";
import { button, emptyState, h, panel, select, setChildren } from "./dom.js";
import { currentUrlWith, goTo, linkTo, query } from "./route.js";
import { formatDate, formatDuration, timeOfDay } from "./times.js";

const REFRESH_MS = 3000;
const KIND_NAMES = { down: "Down", dead_air: "Dead air", off_format: "Off format" };

// Fill `root` with the Alerts view, and keep the view up to date until `signal` aborts.
export function alerts(root, signal) {
  const [source, before] = [query().get("source"), query().get("before")];
  const [errorBox, body, results] = [h("div"), h("div", { class: "stack" }), h("ul", { class: "results", role: "status" })];
  const [outputs, testButton] = [h("span", { class: "hint" }), button("Send a test", sendTest, { class: "owner", hidden: true })];
  const stationOptions = [["", "All stations"], ...daemon.recordedSources.map((name) => [name, name])];
  setChildren(root,
    h("div", { class: "toolbar" }, select("Station", stationOptions, source ?? "", (name) => goTo(currentUrlWith({ source: name, before: null }))), h("span", { class: "right" }, outputs, testButton)),
    results, errorBox, body);
  keepLoaded({ fetch: (signal) => get("api/alerts", { source, before }, signal), draw, errorBox, signal, refreshMs: () => !before && REFRESH_MS });

  function draw(answer) {
    const isActive = (alert) => !alert.ended && alert.watched;
    const [active, past] = [answer.alerts.filter(isActive), answer.alerts.filter((alert) => !isActive(alert))];
    testButton.hidden = !answer.outputs;
    setChildren(outputs, answer.outputs ? `Alerts are sent to ${answer.outputs} ${answer.outputs > 1 ? "outputs" : "output"}` : "Alerts are not sent anywhere. To receive them, start genrestream with --notify, --webhook or --mqtt.");
    setChildren(body,
      !before && panel("Active alerts", "", active.length ? h("ol", { class: "lines" }, active.map(alertLine)) : h("p", { class: "pill", "data-tone": "good" }, "No active alerts")),
      panel("Past alerts", "", past.length ? h("ol", { class: "lines" }, past.map(alertLine)) : emptyState("No past alerts", "An alert starts when a station is down, is silent (dead air), or does not play the expected genres (off format)."),
        answer.before && h("a", { class: "button more", href: currentUrlWith({ before: answer.before }) }, "Earlier alerts")));
  }

  async function sendTest() {
    testButton.disabled = true;
    setChildren(results, h("li", { class: "pill" }, "Sending…"));
    const { outputs } = await send("POST", "api/alerts/test").catch((error) => ({ outputs: [{ name: "Test alert", problem: error.message }] }));
    setChildren(results, outputs.map(({ name, problem }) => h("li", { class: "pill", "data-tone": problem ? "bad" : "good" }, `${name}: ${problem ?? "delivered"}`)));
    testButton.disabled = false;
  }
}

// Return the list item for one alert.
function alertLine(alert) {
  const seconds = (alert.ended ? Date.parse(alert.ended) / 1000 : daemon.now) - Date.parse(alert.started) / 1000;
  const durationText = alert.ended ? `lasted ${formatDuration(seconds)}` : alert.watched ? `for ${formatDuration(seconds)}` : "end time unknown";
  const tone = alert.ended || !alert.watched ? "idle" : alert.kind === "off_format" ? "warn" : "bad";
  const logUrl = daemon.recordedSources.includes(alert.source) && linkTo({ view: "log", source: alert.source, day: alert.local.slice(0, 10) });
  return h("li", { class: "alert" },
    h("span", { class: "pill", "data-tone": tone }, KIND_NAMES[alert.kind]),
    h("a", { href: logUrl }, alert.source),
    h("span", { class: "reason" }, alert.reason, alert.ended && !alert.recovered && " · monitoring stopped before the problem ended", alert.times > 1 && ` · this happened ${alert.times} times`),
    h("time", { datetime: alert.started }, `${formatDate(alert.local)} ${timeOfDay(alert.local)} ${alert.zone}`),
    h("span", { class: "lasted" }, durationText));
}
