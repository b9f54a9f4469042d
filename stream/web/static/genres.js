// The colour and shape of each genre, and small text helpers that the desk and the overlay share. Colour and shape
// depend only on the genre's name, never on the model. Shapes help readers who cannot tell colours apart.

const COLOURS = new Map(Object.entries({
  blues: "#5aa9ff", classical: "#f2e3b3", country: "#d99a55", disco: "#ff7ad9",
  electronic: "#35e0d6", hiphop: "#ffd23f", jazz: "#b28dff", metal: "#c4ee3c", pop: "#ff9e9e",
  reggae: "#43cf72", rock: "#ff6347", afrobeats: "#ff9a1f", indian: "#d96bf5", latin: "#ff5c8d",
  punk: "#9fe8ff", rnb: "#8590ff",
  house: "#4fd1ff", techno: "#2ab59a", trance: "#a9b8ff", "drum and bass": "#b5f5a0",
  "hard dance": "#f0558f", breakbeat: "#e8c468", ambient: "#cfe9f2", downtempo: "#86b86a",
  electro: "#f2f05a", industrial: "#c2907e",
}));
const GENRE_INDEXES = new Map([...COLOURS.keys()].map((name, index) => [name, index]));
// SVG paths, with coordinates from -1 to 1.
const SHAPES = [
  "M-.9 0A.9.9 0 1 0 .9 0A.9.9 0 1 0-.9 0Z",
  "M-.78-.78H.78V.78H-.78Z",
  "M0-.95L1 .8H-1Z",
  "M0-1L1 0L0 1L-1 0Z",
  "M-.33-1H.33V-.33H1V.33H.33V1H-.33V.33H-1V-.33H-.33Z",
  "M0 .95L1-.8H-1Z",
  "M0-1L.29-.33L1-.27L.46.2L.62.92L0 .54L-.62.92L-.46.2L-1-.27L-.29-.33Z",
  "M-.5-.95L0-.45L.5-.95L.95-.5L.45 0L.95.5L.5.95L0 .45L-.5.95L-.95.5L-.45 0L-.95-.5Z",
  "M-1 .55A1 1.1 0 0 1 1 .55Z",
  "M-1 0L-.5-.87H.5L1 0L.5.87H-.5ZM-.4 0L-.2.35H.2L.4 0L.2-.35H-.2Z",
  "M-.85-.9H.85L.2 0L.85.9H-.85L-.2 0Z",
];

// Return a genre's { colour, shape }. For a genre that is not in COLOURS, both come from a hash of the name.
export function genreAppearance(genre) {
  if (COLOURS.has(genre)) {
    return { colour: COLOURS.get(genre), shape: SHAPES[GENRE_INDEXES.get(genre) % SHAPES.length] };
  }
  let hash = 0x811c9dc5;
  for (const letter of genre) {
    hash = Math.imul(hash ^ letter.codePointAt(0), 0x5bd1e995);
    hash = (hash ^ (hash >>> 15)) >>> 0;
  }
  const [hue, lightness] = [(hash % 3600) / 10, 58 + 9 * ((hash >>> 12) % 4)];
  return { colour: `hsl(${hue} 78% ${lightness}%)`, shape: SHAPES[(hash >>> 16) % SHAPES.length] };
}

export function paintMark(svg, { colour, shape }) {
  svg.style.color = colour;
  svg.firstElementChild.setAttribute("d", shape);
}

// Set an element's text only if the text differs, because every write makes the browser redo the layout.
export function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

export const percent = (share) => `${Math.round(100 * share)}%`;

const NOTES = { C: 0, D: 2, E: 4, F: 5, G: 7, A: 9, B: 11 };

// Return a key's Camelot code, which is its position on the DJs' circle of fifths: C major is 8B, and A minor is 8A.
export function camelot(key) {
  const [, letter, sign, mode] = key.match(/^(.)([#b]?) (.+)$/);
  const relativeMajor = NOTES[letter] + (sign === "#") - (sign === "b") + (mode === "minor" ? 3 : 0);
  return `${((7 * relativeMajor + 7) % 12) + 1}${mode === "minor" ? "A" : "B"}`;
}
