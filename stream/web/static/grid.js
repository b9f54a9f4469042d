// Every source at a glance, with those in trouble first.

import { percent, setText } from "./genres.js";
import { children, part, showHeadline, showPill } from "./parts.js";
import { linkTo } from "./route.js";
import { headline, health, overallHealth, troubleOf } from "./wording.js";

export function renderGrid(feed) {
  const troubles = new Map([...feed.sources.keys()].map((name) => [name, troubleOf(feed, name)]));
  const rank = (name) => troubles.get(name)?.rank ?? 9;
  const names = [...feed.sources.keys()].sort((a, b) => rank(a) - rank(b));
  part("grid").classList.toggle("few", names.length <= 12);
  children(part("grid"), "tile", names.length).forEach((tile, index) => {
    const name = names[index];
    const [now, said, trouble] = [feed.current(name), headline(feed, name), troubles.get(name)];
    const find = (selector) => tile.querySelector(selector);
    const link = linkTo({ source: name }).href; // its token changes with a sign-in
    if (tile.href !== link) tile.href = link;
    tile.toggleAttribute("data-trouble", Boolean(trouble));
    setText(find(".source"), name);
    showPill(find(".pill"), health(feed, name));
    showHeadline(find(".mark"), find(".word"), said);
    setText(find(".share"), said.shape ? percent(now.confidence) : "");
    setText(find(".title"), trouble?.words ?? (now ? [said.style, now.title].filter(Boolean).join(" · ") : said.detail));
    tile.title = find(".title").textContent;
  });
  showPill(part("health"), overallHealth(feed));
}
