// A chart of a set's tempo and key over time. Each track is a line whose height shows the BPM and whose colour shows
// the key.

import { h } from "./dom.js";
import { camelot } from "./genres.js";

const MIN_RANGE_BPM = 8;
const MIN_TEXT_PX = 58;

export const tempoAndKey = ({ bpm, key }) => [bpm && `${Math.round(bpm)} BPM`, key && `${camelot(key)} ${key}`].filter(Boolean).join(" · ");

// Return a key's colour. Keys that mix well are neighbours on the Camelot wheel, so they get similar hues.
const keyColour = (key) => (key ? `hsl(${30 * parseInt(camelot(key)) + 135} 70% ${key.endsWith("minor") ? 62 : 76}%)` : "var(--dim)");

// Return the chart, or false if no track has a tempo or a key.
export function tempoKeyChart({ since, until, segments, width }) {
  const tracks = segments.filter(({ bpm, key, to }) => (bpm || key) && to > since);
  const bpms = tracks.map(({ bpm }) => bpm).filter(Boolean);
  const [middle, range] = [(Math.max(...bpms) + Math.min(...bpms)) / 2, Math.max(Math.max(...bpms) - Math.min(...bpms), MIN_RANGE_BPM)];
  const fractionAt = (time) => (Math.max(time, since) - since) / (until - since);
  return tracks.length > 0 && h("div", { class: "tempo-key", role: "img", "aria-label": "Tempo and key of each track" },
    tracks.map((track) => {
      const widthFraction = fractionAt(track.to) - fractionAt(track.from);
      const style = { left: `${100 * fractionAt(track.from)}%`, width: `${100 * widthFraction}%`, "--height": track.bpm ? 0.5 + (track.bpm - middle) / range : 0, color: keyColour(track.key) };
      const words = [track.bpm && Math.round(track.bpm), track.key && camelot(track.key)].filter(Boolean).join(" ");
      return h("div", { style, title: tempoAndKey(track) }, widthFraction * width > MIN_TEXT_PX && words);
    }));
}
