// The Live view, which shows either the grid of all sources or the monitor of one source.

import { daemon, send } from "./api.js";
import { byId } from "./dom.js";
import { setText } from "./genres.js";
import { renderGrid } from "./grid.js";
import { Monitor } from "./monitor.js";
import { linkTo, query } from "./route.js";

export class Live {
  monitor = new Monitor();

  constructor(feed) {
    this.feed = feed;
    byId("to-sender").onclick = async () => {
      const page = open(); // open the tab before the request, because browsers block pop-ups that come long after a click
      const { token } = await send("POST", "api/push-token").catch(() => ({ token: "" }));
      page.location = new URL(`send?${new URLSearchParams({ source: this.chosen })}#token=${token}`, location);
    };
  }

  // The name of the source that the monitor shows, or null when the grid is shown.
  get chosen() {
    const names = [...this.feed.sources.keys()];
    return query().get("source") ?? (names.length > 1 ? null : (names[0] ?? ""));
  }

  show(shown) {
    this.shown = shown;
    byId("grid").hidden = byId("monitor").hidden = true;
    this.monitor.open(shown && this.feed.sources.has(this.chosen) ? this.chosen : null);
  }

  handleEvent(event) {
    if (event.type === "hello") this.show(this.shown);
    else this.monitor.handleEvent(event);
  }

  render() {
    const { feed, chosen } = this;
    byId("grid").hidden = chosen !== null;
    byId("monitor").hidden = chosen === null;
    if (chosen === null) {
      document.title = "genrestream";
      return renderGrid(feed);
    }
    byId("monitor").toggleAttribute("data-idle", !feed.sources.has(chosen));
    Object.assign(byId("to-overlay"), { hidden: !feed.sources.has(chosen), href: linkTo({ view: "overlay", source: chosen }) });
    byId("to-sender").hidden = !daemon.overview?.pushed.includes(chosen);
    byId("all").hidden = feed.sources.size < (feed.sources.has(chosen) ? 2 : 1);
    byId("all").href = linkTo({});
    const recorded = daemon.recordedSources.includes(chosen);
    const [words, target] = recorded ? ["Open the log", { view: "log", source: chosen }]
      : daemon.overview?.made_up ? ["See the desk ›", { view: "log" }]
      : feed.connected && !feed.sources.size ? ["Add a station", { view: "stations" }] : [];
    Object.assign(byId("to-log"), { hidden: !words, href: linkTo(target ?? {}) });
    setText(byId("to-log"), words ?? "");
    setText(byId("heading"), chosen);
    this.monitor.render(feed, chosen);
  }
}
