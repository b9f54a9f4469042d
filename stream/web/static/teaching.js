// The teaching panels of the Review view: train a model version from the corrections, and choose the version to use.
// The API calls a model version a "lesson".

import { get, keepLoaded, send } from "./api.js";
import { button, h, panel, setChildren, toast } from "./dom.js";
import { percent } from "./genres.js";

const [LEARNING_REFRESH_MS, REFRESH_MS] = [1000, 4000];

const countOf = (number, thing) => `${number.toLocaleString("en")} ${thing}${number === 1 ? "" : "s"}`;

// Return an element with a panel for each model in use, and keep the element up to date until `signal` aborts.
export function teaching(signal) {
  const [errorBox, body] = [h("div"), h("div", { class: "stack" })];
  let drawnJson;
  const reload = keepLoaded({
    fetch: (signal) => get("api/models", {}, signal),
    refreshMs: ({ models }) => (models.some((model) => model.learning) ? LEARNING_REFRESH_MS : REFRESH_MS),
    errorBox, signal,
    draw({ corrections, models }) {
      if (drawnJson === (drawnJson = JSON.stringify([corrections, models]))) return; // redrawing would lose the keyboard focus
      setChildren(body, models.filter((model) => model.sources.length).map((model) => modelPanel(model, corrections)));
    },
  });

  function modelPanel(model, corrections) {
    const sendAndReload = (method, path, values) =>
      send(method, `api/models/${model.id}${path}`, values).catch((error) => toast(error.message)).then(reload);
    const versionLine = (id, heading, ...words) =>
      h("li", { class: "version", "data-id": id ?? "original" },
        h("div", {}, h("strong", {}, heading), words),
        id === model.lesson ? h("span", { class: "pill", "data-tone": "good" }, "In use")
          : button(id ? "Use this one" : "Use the original", () => sendAndReload("PUT", "", { lesson: id }), { class: "owner" }));
    const words = !model.teachable ? "This model cannot learn from corrections. Only a deep, neural or light model that was trained with this release of genrestream can learn."
      : model.learning ? "The model is learning in the background. Listening continues as usual."
      : corrections ? `The model can learn from ${countOf(corrections, "correction")}. Nothing changes until you choose the new version.`
      : "Confirm or change some genres first. The model can then learn from your corrections.";
    return panel(`Teach ${model.name}`, countOf(model.sources.length, "source"),
      h("div", { class: "version" },
        h("p", { class: "hint", role: "status" }, words),
        model.teachable && button(model.learning ? "Learning…" : "Learn the corrections", () => sendAndReload("POST", "/lessons"), { class: "owner primary", disabled: model.learning || !corrections })),
      model.problem && h("p", { class: "pill message", "data-tone": "bad", role: "alert" }, model.problem.replaceAll("`", "")),
      model.lessons.length > 0 && h("ol", { class: "lines" },
        model.lessons.map((taught) => versionLine(taught.id, `Learned from ${countOf(taught.learned, "correction")}, ${formatTime(taught.made)}`, comparisonText(taught))),
        versionLine(null, "Original model, without corrections")));
  }

  return h("div", { class: "teaching" }, errorBox, body);
}

const formatTime = (time) => new Date(1000 * time).toLocaleString("en-GB", { dateStyle: "medium", timeStyle: "short" });

// Return paragraphs that compare a new model version with the model that was in use when the version was trained.
function comparisonText({ comparison: { corrections, present_right, new_right, agreement }, left_out }) {
  const share = (right) => h("b", {}, `${right} (${percent(right / corrections)})`);
  return [
    h("p", { class: "hint" },
      corrections ? [`In a test on ${countOf(corrections, "correction")}, each hidden from the model in turn, this version got `, share(new_right), " right. The previous model got ", share(present_right), " right. "]
        : "No test was possible, because the previous model had already learned all these corrections. ",
      `On other music, the two models agree ${percent(agreement)} of the time.`),
    left_out.map((reason) => h("p", { class: "hint" }, `Left out: ${reason.replaceAll("`", "")}.`)),
  ];
}
