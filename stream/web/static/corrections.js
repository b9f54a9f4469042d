// Corrections: the owner confirms or changes the labels of segments, and can undo those changes.

import { daemon, send } from "./api.js";
import { button, h, modal, setChildren, toast } from "./dom.js";
import { mark } from "./labels.js";

const MAX_SEGMENTS_PER_REQUEST = 1000; // the daemon's limit
const NON_MUSIC_STATES = [["talk", "speech"], ["noise", "noise"], ["silence", "silence"]];

// Give `label` to the segments with these `ids`. An empty object as `label` confirms the present labels. Return a
// function that undoes the correction, or null on failure. `onChange` is called after a correction or an undo.
export async function correctSegments(ids, label, onChange) {
  const changes = [];
  try {
    for (let start = 0; start < ids.length; start += MAX_SEGMENTS_PER_REQUEST) {
      changes.push((await send("POST", "api/corrections", { segments: ids.slice(start, start + MAX_SEGMENTS_PER_REQUEST), ...label })).change);
    }
  } catch (error) {
    toast(error.message);
    if (changes.length) onChange();
    return null;
  }
  const undoAll = async () => {
    for (const change of changes.splice(0)) await undo(change);
    await onChange();
  };
  const countText = ids.length === 1 ? "" : ` ${ids.length} segments`;
  const name = label.style ?? label.genre ?? NON_MUSIC_STATES.find(([, state]) => state === label.state)?.[0];
  toast(name ? `Changed${countText} to ${name}.` : `Confirmed${countText}.`, button("Undo", undoAll));
  await onChange();
  return undoAll;
}

// Undo the correction with the id `change`. If `segment` is given, undo the correction only for that segment.
export const undo = (change, segment) =>
  send("DELETE", `api/corrections/${change}`, undefined, { segment }).then(() => toast("The correction was undone."), (error) => toast(error.message));

// Ask for a label in a dialog. Resolve to the label, or to null if the user cancels. Typing filters the list, and Enter
// chooses the first match.
export function chooseLabel(heading) {
  const known = [
    ...Object.keys(daemon.overview.genres).map((genre) => [genre, genre, { genre }]),
    ...Object.entries(daemon.overview.genres).flatMap(([genre, styles]) =>
      styles.map((style) => [`${genre} / ${style}`, style, { genre, style }])),
    ...NON_MUSIC_STATES.map(([words, state]) => [words, state, { state }]),
  ];
  return new Promise((resolve) => {
    const list = h("div", { class: "choices" });
    const field = h("input", { placeholder: "Type a known or new genre or style", "aria-label": "Label", maxlength: 64, oninput: filterChoices });
    const onsubmit = (event) => {
      event.preventDefault();
      if (field.value.trim()) list.firstElementChild?.click();
    };
    const dialog = modal(h("form", { onsubmit }, h("h2", {}, heading), field, list,
      h("div", { class: "actions" }, button("Cancel", () => dialog.close()))));
    dialog.addEventListener("close", () => resolve(null));

    function filterChoices() {
      const typed = field.value.trim().toLowerCase().replace(/\s*\/\s*/, " / ");
      const matchRank = ([words, name]) => [words, name].map((text) => text.toLowerCase()).reduce(
        (best, text) => Math.min(best, text === typed ? 0 : text.startsWith(typed) ? 1 : text.includes(typed) ? 2 : 3), 3);
      const choices = known.filter((choice) => matchRank(choice) < 3).sort((a, b) => matchRank(a) - matchRank(b));
      const [genre, style] = field.value.split("/").map((name) => name.trim());
      if (genre && !choices.some((choice) => matchRank(choice) === 0)) {
        choices.push([`New: ${field.value.trim()}`, style || genre, { genre, style: style || undefined }]);
      }
      list.classList.toggle("typed", Boolean(typed));
      setChildren(list, choices.map(([words, name, label]) => button([mark(name), words], () => {
        resolve(label);
        dialog.close();
      })));
    }
    filterChoices();
  });
}
