// The Review view: lists the music with the lowest confidence first, for the owner to confirm or change by keyboard.

import { get, keepLoaded } from "./api.js";
import { chooseLabel, correctSegments } from "./corrections.js";
import { button, emptyState, h, panel, readOnlyHint, setChildren } from "./dom.js";
import { noHistoryMessage, periodFromUrl, periodPicker, stationPicker } from "./filters.js";
import { percent } from "./genres.js";
import { describeLabel, mark } from "./labels.js";
import { isOwner } from "./owner.js";
import { linkTo } from "./route.js";
import { isPlaying, playButton, toggleClip } from "./segments.js";
import { teaching } from "./teaching.js";
import { formatDate, formatLength, timeOfDay } from "./times.js";

// Fill `root` with the Review view. `signal` aborts when the user leaves the view.
export function review(root, signal) {
  if (noHistoryMessage()) return setChildren(root, noHistoryMessage());
  const requestParams = periodFromUrl();
  const [errorBox, body] = [h("div", {}, h("p", { class: "empty" }, "Looking for music to review…")), h("div", { class: "review" })];
  const undos = []; // pairs of a segment's id and the function that undoes its correction
  let queue = [], position = 0, returnToId = null, autoPlay = false, lastAction = Promise.resolve();

  setChildren(root, h("div", { class: "toolbar" }, stationPicker(requestParams.source), periodPicker(requestParams)), errorBox, body, teaching(signal));
  const reload = keepLoaded({
    fetch: (signal) => get("api/review", requestParams, signal),
    errorBox, signal,
    draw({ segments }) {
      queue = segments;
      const returnIndex = queue.findIndex(({ id }) => id === returnToId);
      returnToId = null;
      show(returnIndex < 0 ? position : returnIndex);
    },
  });

  async function applyLabel(label) {
    if (!label || !queue[position]) return;
    const { id } = queue[position];
    autoPlay ||= isPlaying();
    const undo = await correctSegments([id], label, reload);
    if (undo) undos.push([id, undo]);
  }

  // Each action is [keys, the key's name on the button, the button's text, whether only the owner may use it,
  // function].
  const actions = [
    [[" "], "Space", "Play", false, () => {
      autoPlay = !isPlaying();
      if (queue[position]?.clip) toggleClip(queue[position].id);
    }],
    [["Enter"], "Enter", "Confirm", true, () => applyLabel({})],
    [["c"], "C", "Change…", true, async () => queue[position] && applyLabel(await chooseLabel("Choose the correct label"))],
    [["t"], "T", "Mark as talk", true, () => applyLabel({ state: "speech" })],
    [["ArrowUp", "k"], "↑", "Back", false, () => show(position - 1)],
    [["ArrowDown", "j"], "↓", "Skip", false, () => show(position + 1)],
    [["u"], "U", "Undo", true, () => {
      const [id, undo] = undos.pop() ?? [];
      returnToId = id;
      return undo?.();
    }],
  ];
  // Run actions one after another, so that a key pressed while a correction is being saved applies to the next segment.
  const enqueue = (action) => (lastAction = lastAction.then(action));

  signal.addEventListener("abort", () => toggleClip(null));
  addEventListener("keydown", (event) => {
    const keyBelongsToControl = event.target.closest("input, select, dialog") || (["Enter", " "].includes(event.key) && event.target.closest("a, summary, button:not(.keyed)"));
    const [, , , ownerOnly, action] = actions.find(([keys]) => keys.includes(event.key)) ?? [];
    if (keyBelongsToControl || !action || event.ctrlKey || event.metaKey || event.altKey || (ownerOnly && (event.repeat || !isOwner()))) return;
    event.preventDefault();
    enqueue(action);
  }, { signal });

  function show(index) {
    position = Math.max(Math.min(index, queue.length - 1), 0);
    const segment = queue[position];
    toggleClip(null);
    if (!segment) return setChildren(body, emptyState("Nothing to review", "There is no unconfirmed music in this period."));
    const stationAndTime = (item) => `${item.source} · ${formatDate(item.started)} ${timeOfDay(item.started)}`;
    const logUrl = linkTo({ view: "log", source: segment.source, day: segment.started.slice(0, 10), at: segment.id });
    setChildren(body,
      h("section", { class: "panel review-card", "data-id": segment.id },
        h("h2", {}, "Is this right?"),
        h("div", { class: "headline" }, mark(segment.genre), h("span", {}, segment.style_sure ? describeLabel(segment) : segment.genre), h("small", {}, percent(segment.confidence))),
        h("p", { class: "song", dir: "auto" }, playButton(segment), segment.title ?? "No title"),
        h("p", { class: "hint" }, h("a", { href: logUrl }, stationAndTime(segment)), ` · ${formatLength(segment.seconds)}`, !segment.clip && " · no audio clip"),
        h("div", { class: "keys" }, actions.map(([, key, words, ownerOnly, action]) =>
          button([words, h("kbd", {}, key)], () => enqueue(action), { class: `keyed${ownerOnly ? " owner" : ""}${key === "Enter" ? " primary" : ""}`, disabled: key === "Space" && !segment.clip }))),
        readOnlyHint("confirm or change a label")),
      panel("Lowest confidence first", "", h("ol", { class: "queue" }, queue.map((item, index) =>
        h("li", { "aria-current": index === position && "true", onclick: () => show(index) },
          h("span", { class: "label" }, mark(item.genre), item.genre), h("span", { class: "song", dir: "auto" }, item.title ?? "", h("small", {}, stationAndTime(item))), h("b", {}, percent(item.confidence)))))));
    const current = body.querySelector(".queue [aria-current]");
    current.parentElement.scrollTop = current.offsetTop - current.parentElement.clientHeight / 2;
    if (autoPlay && segment.clip) toggleClip(segment.id);
  }
}
