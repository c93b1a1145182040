/** The full model's estimate of its accuracy, as the labels grew. */

import { status } from "./api.js";
import { $, el, fill, plural, svg } from "./dom.js";

/** It has levelled off if half as many labels again gained less than this. */
const LEVEL = 0.02;
const FEWEST_IMAGES = 8;

/** The latest estimate for each number of objects, rising. */
function estimates() {
  /** @type {{objects: number, images: number, ap50: number}[]} */
  let kept = [];
  for (const { objects, images, ap50 } of status.training.history.filter((row) => row.ap50)) {
    kept = [
      ...kept.filter((row) => row.objects < +objects),
      { objects: +objects, images: +images, ap50: +ap50 },
    ];
  }
  return kept;
}

/** @param {ReturnType<typeof estimates>} rows */
function chart(rows) {
  const most = rows[rows.length - 1].objects;
  const points = rows.map(({ objects, ap50 }) => [28 + (188 * objects) / most, 86 - 80 * ap50]);
  const lines = [0, 50, 100].flatMap((value) => [
    svg("line", { x1: 28, x2: 222, y1: 86 - 0.8 * value, y2: 86 - 0.8 * value }),
    svg("text", { x: 23, y: 89 - 0.8 * value, "text-anchor": "end" }, `${value}`),
  ]);
  return svg(
    "svg",
    {
      class: "chart",
      viewBox: "0 0 224 102",
      role: "img",
      "aria-label": "AP50 against labelled objects",
    },
    ...lines,
    svg("text", { x: 28, y: 99 }, "0"),
    svg("text", { x: 222, y: 99, "text-anchor": "end" }, plural(most, "object")),
    svg("polyline", { points: points.join(" ") }),
    ...points.map(([cx, cy]) => svg("circle", { cx, cy, r: 3 })),
  );
}

function summary() {
  const { images, error, step } = status.training;
  const rows = estimates();
  const last = rows.at(-1);
  const failure = error ? [el("p", { className: "error" }, `Training failed: ${error}`)] : [];
  /** @param {string} text */
  const note = (text) => el("p", { className: "faint" }, text);
  if (!last) {
    const waiting = step
      ? `The full model is training: ${step.toLowerCase()}.`
      : "The full model trains once an image or an area is finished. From three images on, it estimates its accuracy.";
    return [
      ...failure,
      note(images ? `The full model has learned from ${plural(images, "image")}.` : waiting),
    ];
  }
  const earlier = rows.findLast((row) => 1.5 * row.objects <= last.objects);
  let advice = "A rough estimate, from so few images.";
  if (earlier && last.images >= FEWEST_IMAGES) {
    const level = last.ap50 - earlier.ap50 < LEVEL;
    advice = level
      ? "It has levelled off: this is a good time to count."
      : "Still rising: more labels will help.";
  }
  const figure = el(
    "p",
    {},
    el("b", {}, `AP50 ${Math.round(100 * last.ap50)}`),
    ` from ${plural(last.images, "image")}`,
  );
  return [...failure, figure, chart(rows), note(advice)];
}

addEventListener("status", () => {
  const { step, notes } = status.training;
  $("training").textContent = step && "training…";
  $("training").title = step;
  fill($("model"), summary());
  fill($("accuracy"), [
    ...summary(),
    ...notes.map((note) => el("p", { className: "notice" }, note)),
  ]);
});
