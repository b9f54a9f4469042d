// The grid of the Live view: one tile for each source, with the sources that have a problem first.

import { byId, setChildCount, showHeadline, showPill } from "./dom.js";
import { percent, setText } from "./genres.js";
import { linkTo } from "./route.js";
import { headline, health, overallHealth, troubleOf } from "./status.js";

export function renderGrid(feed) {
  const troubles = new Map([...feed.sources.keys()].map((name) => [name, troubleOf(feed, name)]));
  const rank = (name) => troubles.get(name)?.rank ?? 9;
  const names = [...feed.sources.keys()].sort((a, b) => rank(a) - rank(b));
  byId("grid").classList.toggle("few", names.length <= 12);
  setChildCount(byId("grid"), "tile", names.length).forEach((tile, index) => {
    const name = names[index];
    const [prediction, shown, trouble] = [feed.current(name), headline(feed, name), troubles.get(name)];
    const find = (selector) => tile.querySelector(selector);
    const link = linkTo({ source: name }).href; // signing in changes the token in the link
    if (tile.href !== link) tile.href = link;
    tile.toggleAttribute("data-trouble", Boolean(trouble));
    setText(find(".source"), name);
    showPill(find(".pill"), health(feed, name));
    showHeadline(find(".mark"), find(".word"), shown);
    setText(find(".share"), shown.shape ? percent(prediction.confidence) : "");
    setText(find(".title"), trouble?.words ?? (prediction ? [shown.style, prediction.title].filter(Boolean).join(" · ") : shown.detail));
    tile.title = find(".title").textContent;
  });
  showPill(byId("health"), overallHealth(feed));
}
