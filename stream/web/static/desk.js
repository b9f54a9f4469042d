// The app: its header, and which view is shown.

import { alerts } from "./alerts.js";
import { daemon, watchDaemon } from "./api.js";
import { Feed, readToken } from "./connection.js";
import { editor } from "./editor.js";
import { setText } from "./genres.js";
import { Live } from "./live.js";
import { log } from "./log.js";
import { signIn } from "./owner.js";
import { copy, empty, h, part, put, showPill, toast } from "./parts.js";
import { reports } from "./reports.js";
import { review } from "./review.js";
import { linkTo, onNavigation, query } from "./route.js";
import { stations } from "./stations.js";
import { overallHealth } from "./wording.js";

// Each is given its element, and a signal that aborts when the view is left.
const VIEWS = new Map(Object.entries({ live: null, log, reports, review, alerts, stations, overlay: editor }));
const capital = (word) => word[0].toUpperCase() + word.slice(1);

await signIn(); // first, since it puts the token into the address
const feed = new Feed({ onEvent, onTick: render });
const live = new Live(feed);
const tabs = [...VIEWS.keys()].filter((name) => name !== "overlay").map((name) => h("a", { "data-view": name }, capital(name), h("b", { class: "badge" })));
let view, leaving, shownObstacle;

// Why the present view cannot be shown, as a heading and words; null if it can.
function obstacle() {
  if (view === "live") return null;
  if (daemon.mayRead === false && view !== "overlay") return ["This view needs the token", "The note above says how to get it."];
  return daemon.overview ? null : [null, daemon.problem ?? "Waiting for genrestream…"];
}

function navigate() {
  view = VIEWS.has(query().get("view")) ? query().get("view") : "live";
  leaving?.abort();
  leaving = new AbortController();
  part("view").replaceChildren();
  part("view").hidden = view === "live";
  part("view").dataset.view = view;
  document.title = `${capital(view)} · genrestream`;
  shownObstacle = obstacle();
  if (shownObstacle) part("view").append(empty(...shownObstacle));
  else VIEWS.get(view)?.(part("view"), leaving.signal);
  live.show(view === "live");
  render();
}

// Hundreds of sources send hundreds of events a second, so drawing keeps to the feed's tick.
function onEvent(event) {
  live.hear(event);
  if (event.type === "hello") daemon.ask();
  if (event.type === "hello" || event.type === "disconnected") render();
}

function render() {
  const sources = query().getAll("source");
  for (const tab of tabs) {
    const name = tab.dataset.view;
    const known = (source) => (name === "live" ? feed.sources.has(source) : daemon.recorded.includes(source));
    const kept = sources.length === 1 && ["live", "log", "reports"].includes(name) && name !== view;
    tab.href = linkTo({ view: name === "live" ? null : name, source: kept ? sources.filter(known) : null });
    tab.setAttribute("aria-current", name === view ? "page" : "false");
    if (name === "alerts") setText(tab.lastElementChild, String(daemon.overview?.alerts?.length || ""));
  }
  const complaints = daemon.overview?.complaints.map((words) => capital(words).replaceAll("`", "")) ?? [];
  if (part("complaints").textContent !== complaints.join("")) put(part("complaints"), complaints.map((words) => h("li", { class: "pill trial", "data-tone": "warn" }, words)));
  part("locked").hidden = daemon.mayRead !== false;
  setText(part("locked").firstChild, readToken() ? "This link is out of date." : "This address shows only what is live.");
  part("made-up").hidden = !daemon.overview?.made_up || view === "live";
  if (view === "live") live.render();
  else showPill(part("health"), overallHealth(feed));
}

part("share").onclick = () => {
  const rights = daemon.mayRead ? "This link can read the history, and change nothing." : "This link shows only what is live.";
  toast(copy(location.href) ? `Copied. ${rights}` : "Copy the address bar.");
};
addEventListener("hashchange", () => signIn().then(daemon.ask));
document.querySelector("nav").append(...tabs);
onNavigation(navigate);
watchDaemon(() => (String(obstacle()) === String(shownObstacle) ? render() : navigate()));
navigate();
