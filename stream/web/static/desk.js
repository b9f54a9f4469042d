// The desk's entry point: draws the header, and shows the view that the URL names.

import { alerts } from "./alerts.js";
import { daemon, watchDaemon } from "./api.js";
import { Feed, readToken } from "./connection.js";
import { byId, copyText, emptyState, h, setChildren, showPill, toast } from "./dom.js";
import { setText } from "./genres.js";
import { Live } from "./live.js";
import { log } from "./log.js";
import { overlayEditor } from "./overlay-editor.js";
import { signIn } from "./owner.js";
import { reports } from "./reports.js";
import { review } from "./review.js";
import { linkTo, onNavigation, query } from "./route.js";
import { stations } from "./stations.js";
import { overallHealth } from "./status.js";

// Each view is a function that takes the element to fill, and a signal that aborts when the user leaves the view.
const VIEWS = new Map(Object.entries({ live: null, log, reports, review, alerts, stations, overlay: overlayEditor }));
const capitalise = (word) => word[0].toUpperCase() + word.slice(1);

await signIn(); // this must come first, because signing in adds the read token to the URL
const feed = new Feed({ onEvent, onTick: render });
const live = new Live(feed);
const tabs = [...VIEWS.keys()].filter((name) => name !== "overlay").map((name) => h("a", { "data-view": name }, capitalise(name), h("b", { class: "badge" })));
let view, viewController, shownMessage;

// Return [heading, text] to explain why the current view cannot be shown, or null if the view can be shown.
function blockingMessage() {
  if (view === "live") return null;
  if (daemon.mayRead === false && view !== "overlay") return ["This view needs the token", "The note above explains how to get the token."];
  return daemon.overview ? null : [null, daemon.problem ?? "Waiting for genrestream…"];
}

function navigate() {
  view = VIEWS.has(query().get("view")) ? query().get("view") : "live";
  viewController?.abort();
  viewController = new AbortController();
  byId("view").replaceChildren();
  byId("view").hidden = view === "live";
  byId("view").dataset.view = view;
  document.title = `${capitalise(view)} · genrestream`;
  shownMessage = blockingMessage();
  if (shownMessage) byId("view").append(emptyState(...shownMessage));
  else VIEWS.get(view)?.(byId("view"), viewController.signal);
  live.show(view === "live");
  render();
}

// Hundreds of sources send hundreds of events a second, so most events are only drawn at the feed's next tick.
function onEvent(event) {
  live.handleEvent(event);
  if (event.type === "hello") daemon.refresh();
  if (event.type === "hello" || event.type === "disconnected") render();
}

function render() {
  const sources = query().getAll("source");
  for (const tab of tabs) {
    const name = tab.dataset.view;
    const isKnown = (source) => (name === "live" ? feed.sources.has(source) : daemon.recordedSources.includes(source));
    const keepsSource = sources.length === 1 && ["live", "log", "reports"].includes(name) && name !== view;
    tab.href = linkTo({ view: name === "live" ? null : name, source: keepsSource ? sources.filter(isKnown) : null });
    tab.setAttribute("aria-current", name === view ? "page" : "false");
    if (name === "alerts") setText(tab.lastElementChild, String(daemon.overview?.alerts?.length || ""));
  }
  const complaints = daemon.overview?.complaints.map((words) => capitalise(words).replaceAll("`", "")) ?? [];
  if (byId("complaints").textContent !== complaints.join("")) setChildren(byId("complaints"), complaints.map((words) => h("li", { class: "pill message", "data-tone": "warn" }, words)));
  byId("locked").hidden = daemon.mayRead !== false;
  setText(byId("locked").firstChild, readToken() ? "This link is out of date." : "This address shows only what is live.");
  byId("made-up").hidden = !daemon.overview?.made_up || view === "live";
  if (view === "live") live.render();
  else showPill(byId("health"), overallHealth(feed));
}

byId("share").onclick = () => {
  const rights = daemon.mayRead ? "Anyone with this link can read the history, but cannot change anything." : "This link shows only what is live.";
  toast(copyText(location.href) ? `Copied. ${rights}` : "Could not copy the link. Copy it from the browser's address bar.");
};
addEventListener("hashchange", () => signIn().then(daemon.refresh));
document.querySelector("nav").append(...tabs);
onNavigation(navigate);
watchDaemon(() => (String(blockingMessage()) === String(shownMessage) ? render() : navigate()));
navigate();
