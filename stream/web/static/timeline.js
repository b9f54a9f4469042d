// A timeline that draws segments and outages along a clock axis. Time that was not monitored stays empty.

import { h } from "./dom.js";
import { colourOf, describeLabel, isGenre, labelText, mostSpecificLabel } from "./labels.js";
import { tempoAndKey } from "./tempo-key.js";
import { formatDuration, formatLength, timeOfDay } from "./times.js";

const LETTER_PX = 7.5; // the approximate width of one letter of a label

// Return a one-line description of a segment or an outage.
export const captionOf = (item) =>
  [
    timeOfDay(item.started, true),
    ...(item.label ? [formatLength(item.seconds), describeLabel(item), tempoAndKey(item), item.title] : [`off air for ${formatDuration(item.to - item.from)}`, item.reason]),
  ].filter(Boolean).join(" · ");

// Return a timeline for the period from `since` to `until`, in Unix seconds. A click calls `onPick` with the nearest
// segment or outage, or with null if none is near. `picked` is the id of the segment to highlight. A segment shows its
// label if the label fits, given the timeline's `width` in pixels.
export function timelineBand({ since, until, segments, outages, now, width = 0, picked, onPick }) {
  const isVisible = (item) => item.to > since && item.from < until;
  const fractionAt = (time) => (Math.min(Math.max(time, since), until) - since) / (until - since);
  const boxStyle = (from, to) => ({ left: `${100 * fractionAt(from)}%`, width: `${100 * (fractionAt(to) - fractionAt(from))}%` });
  const items = [...segments, ...outages].filter(isVisible);

  function segmentBox(segment) {
    const name = mostSpecificLabel(segment);
    const fits = (fractionAt(segment.to) - fractionAt(segment.from)) * width > LETTER_PX * Math.min(labelText(name).length, 7) + 4;
    return h("div", {
      class: `segment${segment.match === false ? " dimmed" : ""}${segment.id && segment.id === picked ? " picked" : ""}`,
      "data-kind": isGenre(segment.label) ? "genre" : segment.label,
      title: captionOf(segment),
      style: { ...boxStyle(segment.from, segment.to), "--colour": colourOf(name) },
    }, h("span", { hidden: !fits }, labelText(name)));
  }

  function pick(event) {
    const box = event.currentTarget.getBoundingClientRect();
    const time = since + ((event.clientX - box.left) / box.width) * (until - since);
    const distance = (item) => Math.max(item.from - time, time - item.to, 0);
    const nearest = items.reduce((best, item) => (distance(item) < distance(best) ? item : best), items[0]);
    onPick(nearest && (distance(nearest) / (until - since)) * box.width < 12 ? nearest : null);
  }

  return h("div", { class: "band", onclick: pick },
    now < until && h("div", { class: "future", style: boxStyle(now, until) }),
    outages.filter(isVisible).map((outage) => h("div", { class: "outage", title: captionOf(outage), style: boxStyle(outage.from, outage.to) })),
    segments.filter(isVisible).map(segmentBox));
}

// Return a horizontal axis. Each tick is [position from 0 to 1, text, whether narrow screens hide the tick].
export const axis = (ticks) =>
  h("div", { class: "axis", "aria-hidden": "true" },
    ticks.map(([position, words, minor]) => h("span", { class: minor && "minor", style: { left: `${100 * position}%` } }, words)));
