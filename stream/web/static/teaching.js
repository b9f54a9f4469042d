// Teaching the models the corrections, and choosing which version listens.

import { get, keepLoaded, send } from "./api.js";
import { percent } from "./genres.js";
import { button, h, panel, put, toast } from "./parts.js";

const [LEARNING_MS, REFRESH_MS] = [1000, 4000];

const count = (number, thing) => `${number.toLocaleString("en")} ${thing}${number === 1 ? "" : "s"}`;

export function teaching(signal) {
  const [complaint, body] = [h("div"), h("div", { class: "stack" })];
  let drawn;
  const reload = keepLoaded({
    fetch: (signal) => get("api/models", {}, signal),
    again: ({ models }) => (models.some((model) => model.learning) ? LEARNING_MS : REFRESH_MS),
    complaint, signal,
    draw({ corrections, models }) {
      if (drawn === (drawn = JSON.stringify([corrections, models]))) return; // or the keyboard would lose its place
      put(body, models.filter((model) => model.sources.length).map((model) => teacher(model, corrections)));
    },
  });

  function teacher(model, corrections) {
    const ask = (method, path, values) =>
      send(method, `api/models/${model.id}${path}`, values).catch((error) => toast(error.message)).then(reload);
    const version = (id, heading, ...words) =>
      h("li", { class: "lesson", "data-id": id ?? "original" },
        h("div", {}, h("strong", {}, heading), words),
        id === model.lesson ? h("span", { class: "pill", "data-tone": "good" }, "In use")
          : button(id ? "Use this one" : "Go back to it", () => ask("PUT", "", { lesson: id }), { class: "owner" }));
    const words = !model.teachable ? "This model cannot learn corrections. Those trained as deep, neural or light by this release can."
      : model.learning ? "Learning in the background. Listening goes on as before."
      : corrections ? `${count(corrections, "correction")} can teach it. Nothing changes until you choose the new version.`
      : "Confirm or change some genres, and they can teach it.";
    return panel(`Teach ${model.name}`, count(model.sources.length, "source"),
      h("div", { class: "lesson" },
        h("p", { class: "hint", role: "status" }, words),
        model.teachable && button(model.learning ? "Learning…" : "Learn the corrections", () => ask("POST", "/lessons"), { class: "owner primary", disabled: model.learning || !corrections })),
      model.problem && h("p", { class: "pill trial", "data-tone": "bad", role: "alert" }, model.problem.replaceAll("`", "")),
      model.lessons.length > 0 && h("ol", { class: "lines" },
        model.lessons.map((lesson) => version(lesson.id, `Taught ${count(lesson.learned, "correction")}, ${when(lesson.made)}`, figures(lesson))),
        version(null, "Without corrections")));
  }

  return h("div", { class: "teaching" }, complaint, body);
}

const when = (time) => new Date(1000 * time).toLocaleString("en-GB", { dateStyle: "medium", timeStyle: "short" });

function figures({ comparison: { corrections, present_right, new_right, agreement }, left_out }) {
  const share = (right) => h("b", {}, `${right} (${percent(right / corrections)})`);
  return [
    h("p", { class: "hint" },
      corrections ? [`Of ${count(corrections, "correction")} that it was not shown, it gets `, share(new_right), " right; the model then in use got ", share(present_right), ". "]
        : "The model then in use had learned all of these, so none could judge them. ",
      `On other music they agree ${percent(agreement)} of the time.`),
    left_out.map((reason) => h("p", { class: "hint" }, `Left out: ${reason.replaceAll("`", "")}.`)),
  ];
}
