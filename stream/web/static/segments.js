// The list rows for segments and outages, and the player for the segments' audio clips.

import { apiUrl, request } from "./api.js";
import { button, h, toast } from "./dom.js";
import { percent } from "./genres.js";
import { describeLabel, mark, mostSpecificLabel } from "./labels.js";
import { tempoAndKey } from "./tempo-key.js";
import { formatDate, formatDuration, formatLength, timeOfDay } from "./times.js";

const audio = new Audio();
let playingId = null; // the id of the segment whose clip is playing

export const isPlaying = () => playingId !== null;

// Play the clip of the segment `id`. If that clip is already playing, or if `id` is null, stop playing.
export async function toggleClip(id) {
  audio.pause();
  showPlaying(id === playingId ? null : id);
  if (!playingId) return;
  try {
    const clip = await (await request(apiUrl(`api/clips/${encodeURIComponent(id)}`))).blob();
    if (playingId !== id) return;
    URL.revokeObjectURL(audio.src);
    audio.src = URL.createObjectURL(clip);
    await audio.play();
  } catch (error) {
    if (playingId !== id) return;
    showPlaying(null);
    toast(error.message);
  }
}

audio.onended = () => showPlaying(null);

function showPlaying(id) {
  playingId = id;
  for (const element of document.querySelectorAll(".play")) element.setAttribute("aria-pressed", element.dataset.id === id);
}

export function playButton(segment) {
  if (!segment.clip) return h("span", { class: "no-clip", title: "No clip" });
  const state = { class: "play", "data-id": segment.id, "aria-pressed": String(segment.id === playingId) };
  return button("", () => toggleClip(segment.id), { ...state, "aria-label": "Play the clip" });
}

const startTime = (item, withDay) => `${withDay ? `${formatDate(item.started, { weekday: "short", month: undefined })} ` : ""}${timeOfDay(item.started, true)}`;

// Return the model's confidence, or how the segment was corrected. "same song" means that the correction was made to
// another play of the song.
function confidenceOrCorrection(segment) {
  if (!segment.corrected) return percent(segment.confidence);
  const confirmed = [segment.label, `${segment.label} (${segment.style})`].includes(segment.original);
  return segment.corrected === "song" ? "same song" : confirmed ? "confirmed" : "corrected";
}

// Return a segment's list row. `before` and `after` are the owner's controls at the start and the end of the row.
export function segmentLine(segment, { withDay, before, after }) {
  const original = segment.original && `The model said ${segment.original}, with ${percent(segment.original_confidence)} confidence`;
  return h("li", { class: "line", "data-id": segment.id, "data-corrected": segment.corrected },
    h("span", { class: "owner choose" }, before),
    playButton(segment),
    h("time", { datetime: segment.started }, startTime(segment, withDay)),
    h("span", { class: "length" }, formatLength(segment.seconds)),
    h("span", { class: "song", dir: "auto" }, segment.title),
    h("small", { class: "tempo" }, tempoAndKey(segment)),
    h("span", { class: "label" }, mark(mostSpecificLabel(segment)), h("span", {}, describeLabel(segment), original && h("s", { title: original }, segment.original))),
    h("span", { class: "verdict" }, confidenceOrCorrection(segment)),
    h("span", { class: "owner tools" }, after));
}

export const outageLine = (outage, { withDay }) =>
  h("li", { class: "line gap" },
    h("time", { datetime: outage.started }, startTime(outage, withDay)),
    h("span", {}, h("b", {}, `Off air for ${formatDuration(outage.to - outage.from)}`), `: ${outage.reason}`));
