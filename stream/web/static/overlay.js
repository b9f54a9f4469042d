// The overlay for OBS. A saved overlay file joins this module and its imports into one script, so the imported
// modules must import nothing themselves, and their top-level names must differ from the names here.

import { address, Feed } from "./connection.js";
import { camelot, genreAppearance, paintMark, percent, setText } from "./genres.js";

const MIN_VISIBLE_MS = 5000; // how long a text stays at least, after it has faded in
const TICK_MS = 100;
const PREVIEW_AFTER_MS = 400; // the preview waits this long for a real prediction before it shows the example
const DEFAULT_FIELDS = "genre,confidence,bpm,title";
const EXAMPLE_PREDICTION = {
  state: "music", genre: "electronic", sure: true, style: "house", style_sure: true, confidence: 0.92,
  bpm: 124, key: "A minor", title: "An Artist - A Title",
};

const byId = (id) => document.getElementById(id);
const card = byId("card");
const options = JSON.parse(document.body.dataset.options);
const fields = (options.fields ?? DEFAULT_FIELDS).split(",");
const isPreview = address().searchParams.has("preview");
const fadeMs = () => 1000 * parseFloat(getComputedStyle(card).transitionDuration);

// One field of the overlay, such as the genre or the BPM. `read` returns the field's text for a prediction. A text
// fades out before it changes, but a number changes without fading.
class Slot {
  value = "";
  changesAt = 0;
  fadingOut = false;

  constructor(name, read, { isNumber = false } = {}) {
    Object.assign(this, { name, read, isNumber, text: byId(name), box: card.querySelector(`[data-field="${name}"]`) });
  }

  textFor(prediction) {
    return (prediction && fields.includes(this.name) && this.read(prediction)) || "";
  }

  update(prediction, time) {
    this.wanted = this.textFor(prediction);
    if (time < this.changesAt || (this.wanted === this.value && !this.fadingOut)) return;
    if (this.value && !this.fadingOut && !(this.isNumber && this.wanted)) {
      Object.assign(this, { fadingOut: true, changesAt: time + fadeMs() });
    } else {
      const holdMs = this.wanted ? fadeMs() + MIN_VISIBLE_MS : 0;
      Object.assign(this, { value: this.wanted, fadingOut: false, changesAt: time + holdMs });
      this.write(prediction);
    }
    this.box.classList.toggle("shown", Boolean(this.value) && !this.fadingOut);
  }

  write(prediction) {
    setText(this.text, this.value);
    this.box.hidden = !this.value;
    if (this.name === "genre" && this.value) {
      paintMark(byId("mark"), genreAppearance(prediction.genre));
      card.style.setProperty("--genre-colour", genreAppearance(prediction.genre).colour);
    }
    this.box.getBoundingClientRect(); // force a layout, or the field would appear without a fade
  }

  get staysVisible() {
    return Boolean(this.value) && (!this.fadingOut || Boolean(this.wanted));
  }
}

const genreOrStyle = (prediction) => prediction.sure && (prediction.style_sure ? prediction.style : prediction.genre);
const genre = new Slot("genre", genreOrStyle);
const matchesShownGenre = (prediction) =>
  genreOrStyle(prediction) && (!fields.includes("genre") || genreOrStyle(prediction) === genre.value);
const confidence = new Slot("confidence", (prediction) => matchesShownGenre(prediction) && percent(prediction.confidence), { isNumber: true });
const slots = [
  genre,
  confidence,
  new Slot("bpm", (prediction) => prediction.bpm && `${Math.round(prediction.bpm)} BPM`, { isNumber: true }),
  new Slot("key", (prediction) => prediction.key && `${camelot(prediction.key)} · ${prediction.key}`),
  new Slot("title", (prediction) => prediction.title),
];

card.dataset.layout = options.layout ?? "card";
document.body.dataset.position = options.position ?? "bottom-left";
if (options.size) card.style.setProperty("--size", `${options.size}px`);
for (const name of ["text", "accent", "background"]) {
  if (options[name]) card.style.setProperty(`--option-${name}`, `#${options[name]}`);
}

let shown = null;
const feed = new Feed({ source: address().searchParams.get("source"), onEvent: render, onTick() {} });
setInterval(render, TICK_MS);

function render() {
  const [latest, time] = [feed.current(feed.sources.keys().next().value), performance.now()];
  const prediction = latest?.state === "music" && !latest.advert ? latest : isPreview && time > PREVIEW_AFTER_MS ? EXAMPLE_PREDICTION : null;
  // Keep the overlay visible within a track: if the new prediction has nothing to show, keep the previous prediction.
  const isSameTrack = Number.isFinite(prediction?.track_start) && prediction.track_start === shown?.track_start;
  if (!isSameTrack || slots.some((slot) => slot.textFor(prediction))) shown = prediction;
  for (const slot of slots) slot.update(shown, time);
  card.classList.toggle("shown", slots.some((slot) => slot.staysVisible));
  card.style.setProperty("--confidence", confidence.staysVisible ? parseInt(confidence.value) / 100 : 0);
  fitCard();
}

// Shrink the genre's name to fit the card, and choose an outline colour that contrasts with the text. This runs on
// every tick, because the user's CSS and the window's size can change at any time.
function fitCard() {
  const { color, font, margin } = getComputedStyle(card);
  if (fitCard.state === (fitCard.state = [genre.value, innerWidth, color, font, margin, card.offsetWidth].join())) return;
  const [red, green, blue] = color.match(/[\d.]+/g).map(Number);
  card.style.setProperty("--halo", 0.3 * red + 0.59 * green + 0.11 * blue < 110 ? "#fff" : "#000");
  const name = byId("name");
  name.style.fontSize = "";
  if (name.scrollWidth > name.clientWidth) name.style.fontSize = `${(99 * name.clientWidth) / name.scrollWidth}%`;
}
