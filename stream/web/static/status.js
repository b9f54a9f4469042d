// The texts that describe the state of a source, or of the daemon, in the Live view and the header.

import { daemon } from "./api.js";
import { genreAppearance, percent } from "./genres.js";
import { formatDuration } from "./times.js";

const GREY = "var(--dim)";
const NON_MUSIC_STATES = {
  warming: ["Listening…", "The first answer takes a few seconds"],
  speech: ["Talk", "Someone is speaking"],
  noise: ["Noise", "There is sound, but it is not music"],
  silence: ["Silence", "The source has no sound"],
};
export const SOURCE_STATUSES = {
  connecting: ["Connecting", "idle"],
  live: ["Live", "good"],
  stalled: ["Down", "bad"],
  dead_air: ["Dead air", "bad"],
  ended: ["Ended", "idle"],
};
// The [headline, detail, tone] to show when the daemon gives no live data.
const DAEMON_STATES = {
  finished: ["Finished", "The audio has played to its end", "idle"],
  outdated: ["Link out of date", "The token in this link is no longer valid. Ask the owner for a new link", "bad"],
  hung: ["Not answering", "genrestream does not reply, so the state of the sources is unknown", "bad"],
  unreachable: ["Disconnected", "Trying to connect to genrestream…", "bad"],
};

// Return the entry of DAEMON_STATES that explains why there is no live data, or null if the daemon is working.
function daemonState(feed) {
  if (feed.connected) return daemon.trouble === "hung" ? DAEMON_STATES.hung : null;
  return DAEMON_STATES[daemon.trouble !== "outdated" && feed.finished ? "finished" : (daemon.trouble ?? "unreachable")];
}

// Return the { word, detail, colour } to show for a source. If the model is sure of the genre, add `shape` and `style`.
export function headline(feed, name) {
  const prediction = feed.current(name);
  const greyHeadline = (word, detail) => ({ word, detail, colour: GREY });
  if (!prediction) {
    const source = feed.sources.get(name);
    const { status, reason } = source?.status ?? {};
    if (daemonState(feed)) return greyHeadline(...daemonState(feed));
    if (!feed.sources.size) return greyHeadline("No sources", "Add a station to see it here");
    if (!source) return greyHeadline("No audio", "There is no source with this name");
    if (status === "ended" && reason === "paused") return greyHeadline("Paused", "genrestream is not listening to this source");
    if (status === "ended" && reason === "the audio has ended") return greyHeadline(...DAEMON_STATES.finished);
    return greyHeadline("No audio", troubleOf(feed, name)?.words ?? (status === "live" ? null : reason) ?? "Waiting for audio");
  }
  if (!prediction.genre) {
    const [word, detail] = NON_MUSIC_STATES[prediction.state];
    return { word, detail: troubleOf(feed, name)?.words ?? detail, colour: prediction.state === "speech" ? "var(--text)" : GREY };
  }
  if (!prediction.sure) return greyHeadline("Unsure", `Perhaps ${prediction.genre} (${percent(prediction.confidence)} confidence)`);
  const style = prediction.style_sure ? prediction.style : "";
  const detail = style || (prediction.style ? `Perhaps ${prediction.style}` : "");
  return { word: prediction.genre, detail, style, ...genreAppearance(prediction.genre) };
}

// Return a source's current problem as { rank, words }, or nothing if there is none. A lower rank is a worse problem.
export function troubleOf(feed, name) {
  if (daemonState(feed)) return null;
  const { status } = feed.sources.get(name) ?? {};
  const known = Object.hasOwn(daemon.overview?.troubled_since ?? {}, name);
  if (["stalled", "dead_air"].includes(status?.status) || (known && status?.status === "ended")) {
    const since = known ? daemon.overview.troubled_since[name] : Date.parse(status.time) / 1000;
    const reason = status.reason.replace(/ for [\d.]+ s$/, ""); // drop the timeout, which is not the problem's duration
    return { rank: Number(status.status === "dead_air"), words: `For ${formatDuration(daemon.now - since)}: ${reason}` };
  }
  const alert = daemon.overview?.alerts?.find(({ source, kind }) => source === name && kind === "off_format");
  return alert && { rank: 2, words: `For ${formatDuration(daemon.now - Date.parse(alert.started) / 1000)}: ${alert.reason}` };
}

// Return the [text, tone] of a source's status indicator.
export function health(feed, name) {
  if (daemonState(feed)) return ["Unknown", "idle"];
  const { status, prediction } = feed.sources.get(name) ?? {};
  if (prediction && !feed.current(name)) return ["Waiting", "idle"]; // it is not yet known whether the source or the daemon has failed
  if (status?.status === "ended" && status.reason === "paused") return ["Paused", "idle"];
  if (status?.status === "live" && troubleOf(feed, name)) return ["Off format", "warn"];
  return SOURCE_STATUSES[status?.status ?? "connecting"];
}

// Return the [text, tone] of the header's status indicator: for the source `name` if it exists, or else for all
// sources.
export function overallHealth(feed, name) {
  const [word, , tone] = daemonState(feed) ?? [];
  if (word) return [word, tone];
  if (!feed.sources.size) return ["Idle", "idle"];
  if (feed.sources.has(name)) return health(feed, name);
  const tones = [...feed.sources.keys()].map((source) => health(feed, source)[1]);
  const live = tones.filter((sourceTone) => sourceTone === "good" || sourceTone === "warn").length;
  return [`${live} of ${tones.length} live`, tones.includes("bad") ? "bad" : live ? "good" : "idle"];
}
