/** The open image: its labels and proposals, kept in step with the server. Each change sends `sheet`. */

import { call, project, status } from "./api.js";
import { applied, clock, labelsOf, make } from "./edits.js";
import { boxOf, holds, kindOf, middle, overlap, REJECTED, SUGGESTED, same } from "./shapes.js";

const SAME_OBJECT = 0.4;

export const sheet = {
  image: -1,
  /** @type {Facts | null} */
  facts: null,
  /** @type {Labels} */
  labels: { shapes: [], finished: false, fault: "" },
  /** @type {Shape[]} */
  candidates: [],
  /** @type {Shape | null} */
  selected: null,
  /** @type {Box | null} */
  view: null,
  threshold: project.shown,
  thinking: false,
};

export const changed = () => dispatchEvent(new Event("sheet"));

/** Whether the image is of the count's sample, which has the full model's proposals alone. */
export const isSample = () => sheet.image >= project.names.length;

export const isEditable = () => Boolean(sheet.facts) && !sheet.labels.fault;

let wanted = -1;

/** @param {number} image */
export async function open(image) {
  wanted = image;
  /** @type {[Facts | null, Labels]} */
  const [facts, labels] = await Promise.all([call(`images/${image}`), labelsOf(image)]).catch(
    (error) => [null, { shapes: [], finished: false, fault: error.message }],
  );
  if (wanted !== image) return;
  Object.assign(sheet, { image, facts, labels, candidates: [], selected: null, view: null });
  dispatchEvent(new Event("opened"));
  changed();
  propose();
}

/** The proposals on the screen. Those that an edit has just decided go before the server says so. */
export function proposals() {
  const { shapes, finished } = sheet.labels;
  if (finished || !isEditable()) return [];
  const taken = shapes
    .filter((shape) => [REJECTED, SUGGESTED, "object"].includes(kindOf(shape)))
    .map(boxOf);
  const free = sheet.candidates.filter((shape) => {
    if ((shape.score ?? 1) < sheet.threshold) return false;
    const box = boxOf(shape);
    return !taken.some((other) => overlap(box, other) > SAME_OBJECT || `${box}` === `${other}`);
  });
  return [...suggested(), ...free];
}

const suggested = () => sheet.labels.shapes.filter((shape) => shape.aside === SUGGESTED);

/** @param {Omit<Edit, "image">} change */
export function edit(change) {
  return isEditable() ? make({ ...change, image: sheet.image }) : Promise.resolve();
}

/** A new label takes the place of any suggestion that it covers. @param {Shape} shape */
export function add(shape) {
  const box = boxOf(shape);
  /** @param {Shape} other */
  const covers = (other) =>
    shape.points.length > 1
      ? overlap(box, boxOf(other)) > SAME_OBJECT
      : holds(boxOf(other), middle(box));
  edit({ add: [shape], remove: kindOf(shape) === "object" ? suggested().filter(covers) : [] });
  select(shape);
}

/** @param {Shape} old @param {Shape} shape */
export function replace(old, shape) {
  if (!same(old, shape)) edit({ remove: [old], add: [shape] });
  select(shape);
}

/** @param {Shape | null} shape */
export function select(shape) {
  sheet.selected = isEditable() ? shape : null;
  changed();
}

/** The edit that makes proposals into labels. @param {Shape[]} shapes */
export const accepting = (shapes) => ({
  remove: shapes.filter((shape) => shape.aside),
  add: shapes.map(({ aside, score, ...label }) => label),
});

/** @param {Shape} shape */
export function reject(shape) {
  edit({ remove: shape.aside ? [shape] : [], add: [{ ...shape, aside: REJECTED }] });
}

let again = false;

/** One request at a time; whatever happens meanwhile asks for one more. */
export async function propose() {
  again = true;
  if (sheet.thinking) return;
  try {
    while (again && isEditable() && !isSample()) {
      again = false;
      sheet.thinking = true;
      changed();
      const { image, view } = sheet;
      const { shapes, more } = await call(`images/${image}/proposals`, { view });
      if (image === sheet.image) sheet.candidates = shapes;
      again ||= more;
    }
  } finally {
    sheet.thinking = false;
    changed();
  }
}

/** Takes in what another tab or program has saved. */
async function reload() {
  const [{ image }, before] = [sheet, clock];
  const labels = await labelsOf(image);
  if (image !== sheet.image || before !== clock || !sheet.facts) return;
  const { shapes, finished, fault } = sheet.labels;
  const alike =
    shapes.length === labels.shapes.length &&
    shapes.every((x) => labels.shapes.some((y) => same(x, y)));
  if (alike && finished === labels.finished && fault === labels.fault) return;
  setLabels(labels);
  propose();
}

/** @param {Labels} labels */
function setLabels(labels) {
  const { selected } = sheet;
  sheet.labels = labels;
  sheet.selected = labels.shapes.find((shape) => selected && same(shape, selected)) ?? null;
  changed();
}

let seen = { revision: status.revision, version: status.version };

addEventListener("edit", (event) => {
  const { detail } = /** @type {CustomEvent<Edit>} */ (event);
  if (detail.image === sheet.image) setLabels(applied(sheet.labels, detail));
});
addEventListener("saved", propose);
addEventListener("status", () => {
  if (sheet.facts && status.revision !== seen.revision) reload();
  if (status.version !== seen.version) propose();
  seen = status;
});
