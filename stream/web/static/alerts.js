// What went wrong, and when it was over.

import { daemon, get, keepLoaded, send } from "./api.js";
import { button, empty, h, panel, put, select } from "./parts.js";
import { changed, go, linkTo, query } from "./route.js";
import { dateWords, duration, timeOfDay } from "./times.js";

const REFRESH_MS = 3000;
const KINDS = { down: "Down", dead_air: "Dead air", off_format: "Off format" };

export function alerts(root, signal) {
  const [source, before] = [query().get("source"), query().get("before")];
  const [complaint, body, results] = [h("div"), h("div", { class: "stack" }), h("ul", { class: "results", role: "status" })];
  const [outputs, tester] = [h("span", { class: "hint" }), button("Send a test", test, { class: "owner", hidden: true })];
  const names = [["", "All stations"], ...daemon.recorded.map((name) => [name, name])];
  put(root,
    h("div", { class: "toolbar" }, select("Station", names, source ?? "", (name) => go(changed({ source: name, before: null }))), h("span", { class: "right" }, outputs, tester)),
    results, complaint, body);
  keepLoaded({ fetch: (signal) => get("api/alerts", { source, before }, signal), draw, complaint, signal, again: () => !before && REFRESH_MS });

  function draw(answer) {
    const stands = (alert) => !alert.ended && alert.watched;
    const [standing, over] = [answer.alerts.filter(stands), answer.alerts.filter((alert) => !stands(alert))];
    tester.hidden = !answer.outputs;
    put(outputs, answer.outputs ? `Sent to ${answer.outputs} ${answer.outputs > 1 ? "outputs" : "output"}` : "Sent to nobody: start with --notify, --webhook or --mqtt");
    put(body,
      !before && panel("Now", "", standing.length ? h("ol", { class: "lines" }, standing.map(line)) : h("p", { class: "pill", "data-tone": "good" }, "No alert stands")),
      panel("Over", "", over.length ? h("ol", { class: "lines" }, over.map(line)) : empty("None so far", "A station that is down, has dead air or leaves its format appears here."),
        answer.before && h("a", { class: "button more", href: changed({ before: answer.before }) }, "Earlier ones")));
  }

  async function test() {
    tester.disabled = true;
    put(results, h("li", { class: "pill" }, "Sending…"));
    const { outputs } = await send("POST", "api/alerts/test").catch((error) => ({ outputs: [{ name: "The test", problem: error.message }] }));
    put(results, outputs.map(({ name, problem }) => h("li", { class: "pill", "data-tone": problem ? "bad" : "good" }, `${name}: ${problem ?? "taken"}`)));
    tester.disabled = false;
  }
}

function line(alert) {
  const seconds = (alert.ended ? Date.parse(alert.ended) / 1000 : daemon.now) - Date.parse(alert.started) / 1000;
  const lasted = alert.ended ? `lasted ${duration(seconds)}` : alert.watched ? `for ${duration(seconds)}` : "its end was not seen";
  const tone = alert.ended || !alert.watched ? "idle" : alert.kind === "off_format" ? "warn" : "bad";
  const inLog = daemon.recorded.includes(alert.source) && linkTo({ view: "log", source: alert.source, day: alert.local.slice(0, 10) });
  return h("li", { class: "alert" },
    h("span", { class: "pill", "data-tone": tone }, KINDS[alert.kind]),
    h("a", { href: inLog }, alert.source),
    h("span", { class: "reason" }, alert.reason, alert.ended && !alert.recovered && " · then it was no longer watched", alert.times > 1 && ` · it has come and gone ${alert.times} times`),
    h("time", { datetime: alert.started }, `${dateWords(alert.local)} ${timeOfDay(alert.local)} ${alert.zone}`),
    h("span", { class: "lasted" }, lasted));
}
