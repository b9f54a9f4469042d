// The monitor's timeline of the set so far. A long set scrolls sideways, so that the labels stay readable.

import { daemon, get } from "./api.js";
import { byId, h, setChildren } from "./dom.js";
import { setText } from "./genres.js";
import { tempoKeyChart } from "./tempo-key.js";
import { axis, captionOf, timelineBand } from "./timeline.js";
import { formatDate, timeOfDay } from "./times.js";

const REFRESH_MS = 4000;
const MIN_SPAN_S = 60;
const MIN_PX_PER_S = 0.42; // wide enough for a song of three minutes to show its genre
const TICK_STEPS_S = [15, 30, 60, 120, 300, 600];
const MIN_TICK_GAP_PX = 90;

export class SetTimeline {
  dueAt = 0;

  open(name) {
    Object.assign(this, { name, dueAt: 0, picked: null });
    setChildren(byId("timeline"));
    setText(byId("span"), "");
    setText(byId("picked"), "");
  }

  refreshSoon() {
    this.dueAt = 0;
  }

  // Fetch and draw the timeline if a refresh is due.
  async tick() {
    if (!daemon.mayRead || this.loading || performance.now() < this.dueAt) return;
    const { name } = Object.assign(this, { loading: true, dueAt: performance.now() + REFRESH_MS });
    const set = await get("timeline", { source: name }, AbortSignal.timeout(3 * REFRESH_MS)).catch(() => null);
    this.loading = false;
    if (set && name === this.name) this.draw(set);
  }

  draw(set) {
    const timeline = byId("timeline");
    const [first] = [...set.segments, ...set.outages].sort((a, b) => a.from - b.from);
    const since = Math.max(first?.from ?? set.now, set.since);
    const until = Math.max(set.now, since + MIN_SPAN_S);
    const width = Math.max(timeline.clientWidth, (until - since) * MIN_PX_PER_S);
    const isScrolledToEnd = timeline.scrollLeft + timeline.clientWidth >= timeline.scrollWidth - 30;
    const localIso = (time) => new Date(1000 * (time + set.offset_s)).toISOString();
    const step = TICK_STEPS_S.find((seconds) => (seconds * width) / (until - since) >= MIN_TICK_GAP_PX);
    const ticks = [];
    for (let time = Math.ceil(since / step) * step; time < until - (0.7 * MIN_TICK_GAP_PX * (until - since)) / width; time += step) {
      ticks.push([(time - since) / (until - since), timeOfDay(localIso(time), step < 60)]);
    }
    const onPick = (item) => {
      this.picked = item?.from;
      this.draw(set);
    };
    const picked = [...set.segments, ...set.outages].find((item) => item.from === this.picked);
    setChildren(timeline, h("div", { style: { width: `${width}px` } }, timelineBand({ ...set, since, until, width, picked: picked?.id, onPick }), tempoKeyChart({ ...set, since, until, width }), axis(ticks)));
    if (isScrolledToEnd) timeline.scrollLeft = timeline.scrollWidth;
    const day = localIso(since).slice(0, 10) === localIso(until).slice(0, 10) ? "" : `${formatDate(localIso(since))}, `;
    setText(byId("span"), first ? `since ${day}${timeOfDay(localIso(since))}` : "");
    setText(byId("picked"), picked ? captionOf(picked) : "");
  }
}
