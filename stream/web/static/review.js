// The most doubtful music first, to confirm or change by keyboard.

import { get, keepLoaded } from "./api.js";
import { chooseLabel, correct } from "./correcting.js";
import { periodPicker, settlePeriod, stationPicker, withoutHistory } from "./filters.js";
import { percent } from "./genres.js";
import { described, mark } from "./labels.js";
import { isOwner } from "./owner.js";
import { button, empty, h, panel, put, readOnlyHint } from "./parts.js";
import { linkTo } from "./route.js";
import { isPlaying, playButton, toggleClip } from "./segments.js";
import { teaching } from "./teaching.js";
import { dateWords, length, timeOfDay } from "./times.js";

export function review(root, signal) {
  if (withoutHistory()) return put(root, withoutHistory());
  const asked = settlePeriod();
  const [complaint, body] = [h("div", {}, h("p", { class: "empty" }, "Looking for doubts…")), h("div", { class: "review" })];
  const undos = []; // each with the id of its segment
  let queue = [], at = 0, wanted = null, listening = false, turn = Promise.resolve();

  put(root, h("div", { class: "toolbar" }, stationPicker(asked.source), periodPicker(asked)), complaint, body, teaching(signal));
  const reload = keepLoaded({
    fetch: (signal) => get("api/review", asked, signal),
    complaint, signal,
    draw({ segments }) {
      queue = segments;
      const back = queue.findIndex(({ id }) => id === wanted);
      wanted = null;
      show(back < 0 ? at : back);
    },
  });

  async function decide(label) {
    if (!label || !queue[at]) return;
    const { id } = queue[at];
    listening ||= isPlaying();
    const takeBack = await correct([id], label, reload);
    if (takeBack) undos.push([id, takeBack]);
  }

  // [keys, their name, words, whether it takes the owner, what it does]
  const actions = [
    [[" "], "Space", "Play", false, () => {
      listening = !isPlaying();
      if (queue[at]?.clip) toggleClip(queue[at].id);
    }],
    [["Enter"], "Enter", "Confirm", true, () => decide({})],
    [["c"], "C", "Change…", true, async () => queue[at] && decide(await chooseLabel("What is it?"))],
    [["t"], "T", "It is talk", true, () => decide({ state: "speech" })],
    [["ArrowUp", "k"], "↑", "Back", false, () => show(at - 1)],
    [["ArrowDown", "j"], "↓", "Skip", false, () => show(at + 1)],
    [["u"], "U", "Undo", true, () => {
      const [id, takeBack] = undos.pop() ?? [];
      wanted = id;
      return takeBack?.();
    }],
  ];
  // A key that comes while the last is being stored is meant for the next segment.
  const run = (action) => (turn = turn.then(action));

  signal.addEventListener("abort", () => toggleClip(null));
  addEventListener("keydown", (event) => {
    const busy = event.target.closest("input, select, dialog") || (["Enter", " "].includes(event.key) && event.target.closest("a, summary, button:not(.keyed)"));
    const [, , , owners, action] = actions.find(([keys]) => keys.includes(event.key)) ?? [];
    if (busy || !action || event.ctrlKey || event.metaKey || event.altKey || (owners && (event.repeat || !isOwner()))) return;
    event.preventDefault();
    run(action);
  }, { signal });

  function show(index) {
    at = Math.max(Math.min(index, queue.length - 1), 0);
    const segment = queue[at];
    toggleClip(null);
    if (!segment) return put(body, empty("Nothing to review", "No music in this period is left unconfirmed."));
    const place = (own) => `${own.source} · ${dateWords(own.started)} ${timeOfDay(own.started)}`;
    const inLog = linkTo({ view: "log", source: segment.source, day: segment.started.slice(0, 10), at: segment.id });
    put(body,
      h("section", { class: "panel doubt", "data-id": segment.id },
        h("h2", {}, "Is this right?"),
        h("div", { class: "headline" }, mark(segment.genre), h("span", {}, segment.style_sure ? described(segment) : segment.genre), h("small", {}, percent(segment.confidence))),
        h("p", { class: "song", dir: "auto" }, playButton(segment), segment.title ?? "No title"),
        h("p", { class: "hint" }, h("a", { href: inLog }, place(segment)), ` · ${length(segment.seconds)}`, !segment.clip && " · no clip is kept"),
        h("div", { class: "keys" }, actions.map(([, key, words, owners, action]) =>
          button([words, h("kbd", {}, key)], () => run(action), { class: `keyed${owners ? " owner" : ""}${key === "Enter" ? " primary" : ""}`, disabled: key === "Space" && !segment.clip }))),
        readOnlyHint("confirm or change a label")),
      panel("Most doubtful first", "", h("ol", { class: "queue" }, queue.map((own, index) =>
        h("li", { "aria-current": index === at && "true", onclick: () => show(index) },
          h("span", { class: "label" }, mark(own.genre), own.genre), h("span", { class: "song", dir: "auto" }, own.title ?? "", h("small", {}, place(own))), h("b", {}, percent(own.confidence)))))));
    const current = body.querySelector(".queue [aria-current]");
    current.parentElement.scrollTop = current.offsetTop - current.parentElement.clientHeight / 2;
    if (listening && segment.clip) toggleClip(segment.id);
  }
}
