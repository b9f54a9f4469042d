import { address, Feed } from "./connection.js";
import { camelot, look, paintMark, percent, setText } from "./genres.js";

const LEAST_MS = 5000; // that anything stays, once it is fully there
const TICK_MS = 100;
const PREVIEW_AFTER_MS = 400; // by when a real prediction has come
const USUAL_FIELDS = "genre,confidence,bpm,title";
const SAMPLE = {
  state: "music", genre: "electronic", sure: true, style: "house", style_sure: true, confidence: 0.92,
  bpm: 124, key: "A minor", title: "An Artist - A Title",
};

const part = (id) => document.getElementById(id);
const card = part("card");
const options = JSON.parse(document.body.dataset.options);
const fields = (options.fields ?? USUAL_FIELDS).split(",");
const isPreview = address().searchParams.has("preview");
const fadeMs = () => 1000 * parseFloat(getComputedStyle(card).transitionDuration);

// One field. Words fade out before they change, and figures change in place.
class Slot {
  value = "";
  changesAt = 0;
  leaving = false;

  constructor(name, read, { figure = false } = {}) {
    Object.assign(this, { name, read, figure, text: part(name), box: card.querySelector(`[data-field="${name}"]`) });
  }

  textFor(now) {
    return (now && fields.includes(this.name) && this.read(now)) || "";
  }

  follow(now, time) {
    this.wanted = this.textFor(now);
    if (time < this.changesAt || (this.wanted === this.value && !this.leaving)) return;
    if (this.value && !this.leaving && !(this.figure && this.wanted)) {
      Object.assign(this, { leaving: true, changesAt: time + fadeMs() });
    } else {
      const rest = this.wanted ? fadeMs() + LEAST_MS : 0;
      Object.assign(this, { value: this.wanted, leaving: false, changesAt: time + rest });
      this.write(now);
    }
    this.box.classList.toggle("shown", Boolean(this.value) && !this.leaving);
  }

  write(now) {
    setText(this.text, this.value);
    this.box.hidden = !this.value;
    if (this.name === "genre" && this.value) {
      paintMark(part("mark"), look(now.genre));
      card.style.setProperty("--genre-colour", look(now.genre).colour);
    }
    this.box.getBoundingClientRect(); // or it would appear without a fade
  }

  get stays() {
    return Boolean(this.value) && (!this.leaving || Boolean(this.wanted));
  }
}

const word = (now) => now.sure && (now.style_sure ? now.style : now.genre);
const genre = new Slot("genre", word);
const isOwnGenre = (now) => word(now) && (!fields.includes("genre") || word(now) === genre.value);
const confidence = new Slot("confidence", (now) => isOwnGenre(now) && percent(now.confidence), { figure: true });
const slots = [
  genre,
  confidence,
  new Slot("bpm", (now) => now.bpm && `${Math.round(now.bpm)} BPM`, { figure: true }),
  new Slot("key", (now) => now.key && `${camelot(now.key)} · ${now.key}`),
  new Slot("title", (now) => now.title),
];

card.dataset.layout = options.layout ?? "card";
document.body.dataset.position = options.position ?? "bottom-left";
if (options.size) card.style.setProperty("--size", `${options.size}px`);
for (const name of ["text", "accent", "background"]) {
  if (options[name]) card.style.setProperty(`--own-${name}`, `#${options[name]}`);
}

let shown = null;
const feed = new Feed({ source: address().searchParams.get("source"), onEvent: render, onTick() {} });
setInterval(render, TICK_MS);

function render() {
  const [heard, time] = [feed.current(feed.sources.keys().next().value), performance.now()];
  const now = heard?.state === "music" && !heard.advert ? heard : isPreview && time > PREVIEW_AFTER_MS ? SAMPLE : null;
  // The overlay does not vanish within a track: if nothing is left to show, what it showed last stays.
  const isSameTrack = Number.isFinite(now?.track_start) && now.track_start === shown?.track_start;
  if (!isSameTrack || slots.some((slot) => slot.textFor(now))) shown = now;
  for (const slot of slots) slot.follow(shown, time);
  card.classList.toggle("shown", slots.some((slot) => slot.stays));
  card.style.setProperty("--confidence", confidence.stays ? parseInt(confidence.value) / 100 : 0);
  fit();
}

// The user's CSS and the window may change at any time.
function fit() {
  const { color, font, margin } = getComputedStyle(card);
  if (fit.state === (fit.state = [genre.value, innerWidth, color, font, margin, card.offsetWidth].join())) return;
  const [red, green, blue] = color.match(/[\d.]+/g).map(Number);
  card.style.setProperty("--halo", 0.3 * red + 0.59 * green + 0.11 * blue < 110 ? "#fff" : "#000");
  const name = part("name");
  name.style.fontSize = "";
  if (name.scrollWidth > name.clientWidth) name.style.fontSize = `${(99 * name.clientWidth) / name.scrollWidth}%`;
}
