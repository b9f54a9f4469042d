// What the monitor says about a source.

import { daemon } from "./api.js";
import { look, percent } from "./genres.js";
import { duration } from "./times.js";

const GREY = "var(--dim)";
const STATES = {
  warming: ["Listening…", "The first answer takes a few seconds"],
  speech: ["Talk", "Someone is speaking"],
  noise: ["Noise", "There is sound, but it is not music"],
  silence: ["Silence", "Nothing is coming in"],
};
export const CONDITIONS = {
  connecting: ["Connecting", "idle"],
  live: ["Live", "good"],
  stalled: ["Down", "bad"],
  dead_air: ["Dead air", "bad"],
  ended: ["Ended", "idle"],
};
// [word, detail, tone]
const ABSENCES = {
  finished: ["Finished", "The audio has played to its end", "idle"],
  outdated: ["Link out of date", "Its token has been replaced: ask for a new link", "bad"],
  hung: ["Not answering", "genrestream does not reply, so nothing is known of its sources", "bad"],
  away: ["Disconnected", "Trying to reach genrestream…", "bad"],
};

// Why the daemon itself has nothing to say, if it has not.
function absence(feed) {
  if (feed.connected) return daemon.trouble === "hung" ? ABSENCES.hung : null;
  return ABSENCES[daemon.trouble !== "outdated" && feed.finished ? "finished" : (daemon.trouble ?? "away")];
}

// { word, detail, colour }, and a shape if there is a genre to be sure of.
export function headline(feed, name) {
  const now = feed.current(name);
  const plain = (word, detail) => ({ word, detail, colour: GREY });
  if (!now) {
    const source = feed.sources.get(name);
    const { status, reason } = source?.status ?? {};
    if (absence(feed)) return plain(...absence(feed));
    if (!feed.sources.size) return plain("No sources", "Stations appear here as they are added");
    if (!source) return plain("No audio", "There is no source of this name");
    if (status === "ended" && reason === "paused") return plain("Paused", "It is not being listened to");
    if (status === "ended" && reason === "the audio has ended") return plain(...ABSENCES.finished);
    return plain("No audio", troubleOf(feed, name)?.words ?? (status === "live" ? null : reason) ?? "Waiting for audio");
  }
  if (!now.genre) {
    const [word, detail] = STATES[now.state];
    return { word, detail: troubleOf(feed, name)?.words ?? detail, colour: now.state === "speech" ? "var(--text)" : GREY };
  }
  if (!now.sure) return plain("Unsure", `Perhaps ${now.genre}, at ${percent(now.confidence)}`);
  const style = now.style_sure ? now.style : "";
  const detail = style || (now.style ? `Perhaps ${now.style}` : "");
  return { word: now.genre, detail, style, ...look(now.genre) };
}

// { rank, words }: the lower the rank, the worse.
export function troubleOf(feed, name) {
  if (absence(feed)) return null;
  const { status } = feed.sources.get(name) ?? {};
  const known = Object.hasOwn(daemon.overview?.troubled_since ?? {}, name);
  if (["stalled", "dead_air"].includes(status?.status) || (known && status?.status === "ended")) {
    const since = known ? daemon.overview.troubled_since[name] : Date.parse(status.time) / 1000;
    const reason = status.reason.replace(/ for [\d.]+ s$/, ""); // that is only how long it was waited for
    return { rank: Number(status.status === "dead_air"), words: `For ${duration(daemon.now - since)}: ${reason}` };
  }
  const alert = daemon.overview?.alerts?.find(({ source, kind }) => source === name && kind === "off_format");
  return alert && { rank: 2, words: `For ${duration(daemon.now - Date.parse(alert.started) / 1000)}: ${alert.reason}` };
}

// [word, tone]
export function health(feed, name) {
  if (absence(feed)) return ["Unknown", "idle"];
  const { status, prediction } = feed.sources.get(name) ?? {};
  if (prediction && !feed.current(name)) return ["Waiting", "idle"]; // nobody can say yet whose fault it is
  if (status?.status === "ended" && status.reason === "paused") return ["Paused", "idle"];
  if (status?.status === "live" && troubleOf(feed, name)) return ["Off format", "warn"];
  return CONDITIONS[status?.status ?? "connecting"];
}

// Of one source, or else of all.
export function overallHealth(feed, name) {
  const [word, , tone] = absence(feed) ?? [];
  if (word) return [word, tone];
  if (!feed.sources.size) return ["Idle", "idle"];
  if (feed.sources.has(name)) return health(feed, name);
  const tones = [...feed.sources.keys()].map((source) => health(feed, source)[1]);
  const live = tones.filter((own) => own === "good" || own === "warn").length;
  return [`${live} of ${tones.length} live`, tones.includes("bad") ? "bad" : live ? "good" : "idle"];
}
