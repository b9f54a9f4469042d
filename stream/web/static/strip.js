// The set so far, as the daemon has it. It scrolls rather than shrink until nothing can be read.

import { daemon, get } from "./api.js";
import { axis, band, captionOf } from "./band.js";
import { setText } from "./genres.js";
import { harmony } from "./harmony.js";
import { h, part, put } from "./parts.js";
import { dateWords, timeOfDay } from "./times.js";

const REFRESH_MS = 4000;
const SHORTEST_SPAN_S = 60;
const LEAST_PX_PER_S = 0.42; // a song of three minutes has room for its genre
const TICKS_S = [15, 30, 60, 120, 300, 600];
const TICK_PX = 90;

export class Strip {
  dueAt = 0;

  open(name) {
    Object.assign(this, { name, dueAt: 0, picked: null });
    put(part("timeline"));
    setText(part("span"), "");
    setText(part("picked"), "");
  }

  refreshSoon() {
    this.dueAt = 0;
  }

  async tick() {
    if (!daemon.mayRead || this.asking || performance.now() < this.dueAt) return;
    const { name } = Object.assign(this, { asking: true, dueAt: performance.now() + REFRESH_MS });
    const set = await get("timeline", { source: name }, AbortSignal.timeout(3 * REFRESH_MS)).catch(() => null);
    this.asking = false;
    if (set && name === this.name) this.draw(set);
  }

  draw(set) {
    const strip = part("timeline");
    const [first] = [...set.segments, ...set.outages].sort((a, b) => a.from - b.from);
    const since = Math.max(first?.from ?? set.now, set.since);
    const until = Math.max(set.now, since + SHORTEST_SPAN_S);
    const width = Math.max(strip.clientWidth, (until - since) * LEAST_PX_PER_S);
    const following = strip.scrollLeft + strip.clientWidth >= strip.scrollWidth - 30;
    const local = (time) => new Date(1000 * (time + set.offset_s)).toISOString();
    const step = TICKS_S.find((seconds) => (seconds * width) / (until - since) >= TICK_PX);
    const ticks = [];
    for (let time = Math.ceil(since / step) * step; time < until - (0.7 * TICK_PX * (until - since)) / width; time += step) {
      ticks.push([(time - since) / (until - since), timeOfDay(local(time), step < 60)]);
    }
    const onPick = (item) => {
      this.picked = item?.from;
      this.draw(set);
    };
    const picked = [...set.segments, ...set.outages].find((item) => item.from === this.picked);
    put(strip, h("div", { style: { width: `${width}px` } }, band({ ...set, since, until, width, picked: picked?.id, onPick }), harmony({ ...set, since, until, width }), axis(ticks)));
    if (following) strip.scrollLeft = strip.scrollWidth;
    const day = local(since).slice(0, 10) === local(until).slice(0, 10) ? "" : `${dateWords(local(since))}, `;
    setText(part("span"), first ? `since ${day}${timeOfDay(local(since))}` : "");
    setText(part("picked"), picked ? captionOf(picked) : "");
  }
}
