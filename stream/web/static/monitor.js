// The monitor: the detailed live view of one source.

import { daemon, get } from "./api.js";
import { byId, setBarFill, setChildCount, setChildren, showHeadline, showPill } from "./dom.js";
import { camelot, genreAppearance, paintMark, percent, setText } from "./genres.js";
import { legend } from "./labels.js";
import { DiffusionMap } from "./map.js";
import { SetTimeline } from "./set-timeline.js";
import { headline, overallHealth } from "./status.js";

const MAP_RETRY_MS = 2000;
const RANKING_ROWS = 4;
const METER_FLOOR_DB = 60;
const CLIPPING_DB = -0.05;
const CLIPPING_HOLD_MS = 2000;

export class Monitor {
  map = new DiffusionMap(byId("map"));
  setTimeline = new SetTimeline();
  genres = [];
  clippedAt = -Infinity;

  // Switch to the source called `name`. With null, show no source.
  open(name) {
    if (name !== this.name) {
      this.setTimeline.open(name);
      this.showMap({});
    }
    Object.assign(this, { name, mapDueAt: 0 });
  }

  async fetchMap() {
    const { name } = Object.assign(this, { mapDueAt: Infinity });
    const answer = await get("map", { source: name }, AbortSignal.timeout(10 * MAP_RETRY_MS)).catch(() => null);
    if (name !== this.name) return;
    if (!answer) return (this.mapDueAt = performance.now() + MAP_RETRY_MS);
    byId("map-panel").hidden = !Object.values(answer.points).some((points) => points.length);
    this.showMap(answer.points);
  }

  showMap(points) {
    this.genres = Object.keys(points);
    this.map.show(points);
    setChildren(byId("map-legend"), legend(this.genres.map((label) => ({ label }))));
  }

  // Update the map, the clipping warning and the timeline from an event of the feed.
  handleEvent(event) {
    if (event.source !== this.name) return;
    if (event.type !== "prediction") return this.setTimeline.refreshSoon();
    this.map.addToTrail(event.embedding);
    if (event.peak_db >= CLIPPING_DB) this.clippedAt = performance.now();
  }

  render(feed, name) {
    const prediction = feed.current(name);
    const shown = headline(feed, name);
    showPill(byId("health"), overallHealth(feed, name));
    showHeadline(byId("mark"), byId("genre"), shown);
    byId("now").style.setProperty("--letters", shown.word.length + (shown.shape ? 1 : 0));
    if (this.shownLabel !== (this.shownLabel = `${shown.word} ${shown.style}`)) this.setTimeline.refreshSoon();
    byId("set").hidden = daemon.mayRead === false;
    if (this.name !== null && feed.connected) {
      this.setTimeline.tick();
      if (performance.now() >= this.mapDueAt) this.fetchMap();
    }
    setText(byId("detail"), shown.detail);
    setText(byId("title"), prediction?.title ?? "");
    setText(byId("confidence"), prediction?.genre ? percent(prediction.confidence) : "–");
    setText(byId("bpm"), prediction?.bpm?.toFixed(1) ?? "–");
    setText(byId("camelot"), prediction?.key ? camelot(prediction.key) : "–");
    setText(byId("key"), prediction?.key ?? "");
    this.renderLevel(prediction);
    this.renderRanking(prediction);
    this.map.render(Boolean(prediction?.genre));
    document.title = `${shown.word} · genrestream`;
  }

  renderLevel(prediction) {
    const clipping = performance.now() - this.clippedAt < CLIPPING_HOLD_MS;
    const warning = !prediction ? "" : prediction.state === "silence" ? "No signal" : clipping ? "Clipping" : "";
    setText(byId("warning"), warning);
    setText(byId("level"), prediction ? `${Math.round(prediction.level_db)} dB`.replace("-", "−") : "–");
    byId("level").parentElement.toggleAttribute("data-alarm", Boolean(warning));
    setBarFill(byId("level-bar"), prediction ? 1 + prediction.level_db / METER_FLOOR_DB : 0);
  }

  renderRanking(prediction) {
    const scores = prediction?.genre ? prediction.scores : null;
    const ranked = scores ? Object.keys(scores).sort((a, b) => scores[b] - scores[a]) : this.genres;
    byId("ranking").classList.toggle("idle", !scores);
    setChildCount(byId("ranking"), "rank", Math.min(RANKING_ROWS, ranked.length)).forEach((row, index) => {
      const genre = ranked[index];
      const style = scores ? genreAppearance(genre) : { colour: "var(--dim)", shape: "" };
      paintMark(row.querySelector(".mark"), style);
      setText(row.querySelector(".name"), scores ? genre : "–");
      setText(row.querySelector(".share"), scores ? percent(scores[genre]) : "");
      row.querySelector(".fill").style.color = style.colour;
      setBarFill(row.querySelector(".fill"), scores?.[genre] ?? 0);
    });
  }
}
