// One source in full.

import { daemon, get } from "./api.js";
import { camelot, look, paintMark, percent, setText } from "./genres.js";
import { legend } from "./labels.js";
import { DiffusionMap } from "./map.js";
import { children, fill, part, put, showHeadline, showPill } from "./parts.js";
import { Strip } from "./strip.js";
import { headline, overallHealth } from "./wording.js";

const MAP_RETRY_MS = 2000;
const RANKS = 4;
const METER_FLOOR_DB = 60;
const CLIPPING_DB = -0.05;
const CLIPPING_HOLD_MS = 2000;

export class Deck {
  map = new DiffusionMap(part("map"));
  strip = new Strip();
  genres = [];
  clippedAt = -Infinity;

  // With null, none is shown.
  open(name) {
    if (name !== this.name) {
      this.strip.open(name);
      this.showMap({});
    }
    Object.assign(this, { name, mapDueAt: 0 });
  }

  async fetchMap() {
    const { name } = Object.assign(this, { mapDueAt: Infinity });
    const answer = await get("map", { source: name }, AbortSignal.timeout(10 * MAP_RETRY_MS)).catch(() => null);
    if (name !== this.name) return;
    if (!answer) return (this.mapDueAt = performance.now() + MAP_RETRY_MS);
    part("map-panel").hidden = !Object.values(answer.points).some((own) => own.length);
    this.showMap(answer.points);
  }

  showMap(points) {
    this.genres = Object.keys(points);
    this.map.show(points);
    put(part("map-legend"), legend(this.genres.map((label) => ({ label }))));
  }

  hear(event) {
    if (event.source !== this.name) return;
    if (event.type !== "prediction") return this.strip.refreshSoon();
    this.map.follow(event.embedding);
    if (event.peak_db >= CLIPPING_DB) this.clippedAt = performance.now();
  }

  render(feed, name) {
    const now = feed.current(name);
    const said = headline(feed, name);
    showPill(part("health"), overallHealth(feed, name));
    showHeadline(part("mark"), part("genre"), said);
    part("now").style.setProperty("--letters", said.word.length + (said.shape ? 1 : 0));
    if (this.said !== (this.said = `${said.word} ${said.style}`)) this.strip.refreshSoon();
    part("set").hidden = daemon.mayRead === false;
    if (this.name !== null && feed.connected) {
      this.strip.tick();
      if (performance.now() >= this.mapDueAt) this.fetchMap();
    }
    setText(part("detail"), said.detail);
    setText(part("title"), now?.title ?? "");
    setText(part("confidence"), now?.genre ? percent(now.confidence) : "–");
    setText(part("bpm"), now?.bpm?.toFixed(1) ?? "–");
    setText(part("camelot"), now?.key ? camelot(now.key) : "–");
    setText(part("key"), now?.key ?? "");
    this.renderLevel(now);
    this.renderRanking(now);
    this.map.render(Boolean(now?.genre));
    document.title = `${said.word} · genrestream`;
  }

  renderLevel(now) {
    const clipping = performance.now() - this.clippedAt < CLIPPING_HOLD_MS;
    const warning = !now ? "" : now.state === "silence" ? "No signal" : clipping ? "Clipping" : "";
    setText(part("warning"), warning);
    setText(part("level"), now ? `${Math.round(now.level_db)} dB`.replace("-", "−") : "–");
    part("level").parentElement.toggleAttribute("data-alarm", Boolean(warning));
    fill(part("level-bar"), now ? 1 + now.level_db / METER_FLOOR_DB : 0);
  }

  renderRanking(now) {
    const scores = now?.genre ? now.scores : null;
    const ranked = scores ? Object.keys(scores).sort((a, b) => scores[b] - scores[a]) : this.genres;
    part("ranking").classList.toggle("idle", !scores);
    children(part("ranking"), "rank", Math.min(RANKS, ranked.length)).forEach((row, index) => {
      const genre = ranked[index];
      const style = scores ? look(genre) : { colour: "var(--dim)", shape: "" };
      paintMark(row.querySelector(".mark"), style);
      setText(row.querySelector(".name"), scores ? genre : "–");
      setText(row.querySelector(".share"), scores ? percent(scores[genre]) : "");
      row.querySelector(".fill").style.color = style.colour;
      fill(row.querySelector(".fill"), scores?.[genre] ?? 0);
    });
  }
}
