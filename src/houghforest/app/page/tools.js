/** What clicks, drags and keys do on the image. */

import { call, classNames } from "./api.js";
import { $, tell } from "./dom.js";
import { handlesOf, paintCursor, paintHandles, paintRejected, paintShape } from "./painting.js";
import {
  area,
  boxOf,
  distance,
  fitted,
  holds,
  IGNORE,
  interior,
  isHit,
  kindOf,
  LABELLED,
  REJECTED,
  rounded,
  same,
} from "./shapes.js";
import {
  accepting,
  add,
  changed,
  edit,
  isEditable,
  proposals,
  propose,
  reject,
  replace,
  select,
  sheet,
} from "./sheet.js";
import { Viewer } from "./viewer.js";

/** In screen pixels: how near counts as on something, and how far a click may stray. */
const REACH = 7;
const STRAY = 4;
/** In milliseconds: when the view has stopped moving, and when a wait is worth a word. */
const SETTLE = 250;
const SLOW = 3000;

/** @typedef {{shiftKey: boolean, altKey: boolean, ctrlKey: boolean, metaKey: boolean, button?: number}} Keys */
/** @typedef {{shape: Shape, inside: Point[], outside: Point[], others: Point[][]}} Clicks */

export const pen = { tool: "outline", className: "", hidden: false, waiting: false };

const canvas = /** @type {HTMLCanvasElement} */ (document.getElementById("canvas"));
/** The drag in hand. `draft` shows its result, in place of the shape that it changes.
 * @type {{start: Point, keys: Keys, moved: boolean, shape: Shape | null, handle: number, draft?: Shape} | null} */
let drag = null;
/** @type {Clicks | null} */
let clicks = null;
/** The last label that was made, which a class's key leaves as it is. @type {Shape | null} */
let fresh = null;
/** @type {Point | null} */
let cursor = null;
let cursorShown = false;
let spaceHeld = false;
let settling = 0;
let unanswered = 0;
let outlining = Promise.resolve();

export const viewer = new Viewer(canvas, paint, () => {
  $("fit").textContent = `${(100 * viewer.zoom).toFixed(viewer.zoom < 0.1 ? 1 : 0)}%`;
  if (!sheet.facts || !canvas.clientWidth) return;
  const first = !sheet.view;
  sheet.view = viewer.view;
  clearTimeout(settling);
  settling = setTimeout(prepare, first ? 0 : SETTLE, first);
});

/** @param {boolean} first */
async function prepare(first) {
  if (!isEditable()) return;
  if (!first) propose();
  const timer = setTimeout(() => showWaiting(true), SLOW);
  await call(`images/${sheet.image}/ready`, { view: sheet.view }).finally(() => {
    clearTimeout(timer);
    showWaiting(false);
  });
}

/** @param {boolean} waiting */
function showWaiting(waiting) {
  pen.waiting = waiting;
  changed();
}

export const currentClass = () =>
  classNames().includes(pen.className) ? pen.className : (classNames()[0] ?? "object");

/** Also gives it to the selected label, unless that has only just been made.
 * @param {string} name @param {boolean} pointing Accept any proposal under the cursor with it. */
export function chooseClass(name, pointing = false) {
  const { selected } = sheet;
  const hit = pointing && cursor && shapeAt(cursor);
  pen.className = name;
  if (hit && !labels().includes(hit)) {
    edit({ ...accepting([hit]), add: accepting([{ ...hit, label: name }]).add });
  } else if (selected && selected !== fresh && kindOf(selected) === "object") {
    replace(selected, { ...selected, label: name });
  } else {
    select(null);
  }
}

const labels = () => sheet.labels.shapes.filter((shape) => !shape.aside);

/** The smallest label or proposal at a point. @param {Point} point */
function shapeAt(point) {
  const hit = pen.hidden
    ? []
    : [...labels(), ...proposals()].filter((x) => isHit(x, point, REACH / viewer.zoom));
  return hit.sort((a, b) => area(boxOf(a)) - area(boxOf(b)))[0];
}

/** @param {CanvasRenderingContext2D} context */
function paint(context) {
  const unit = 1 / viewer.zoom;
  const lit = cursor && !drag?.moved ? shapeAt(cursor) : null;
  const { selected } = sheet;
  const rejected = sheet.labels.shapes.filter((shape) => shape.aside === REJECTED);
  for (const shape of pen.hidden || sheet.labels.finished ? [] : rejected)
    paintRejected(context, unit, shape);
  canvas.title =
    lit && !labels().includes(lit) ? `${lit.label}? Click rejects, Shift + click accepts.` : "";
  for (const shape of pen.hidden ? [] : proposals())
    paintShape(context, unit, shape, { proposed: true, lit: shape === lit });
  for (const shape of pen.hidden ? [] : labels()) {
    if (!(drag?.draft && shape === drag.shape))
      paintShape(context, unit, shape, { lit: shape === lit || shape === selected });
  }
  if (drag?.draft) paintShape(context, unit, drag.draft, { lit: true });
  else if (selected && !pen.hidden) paintHandles(context, unit, selected);
  if (cursor && cursorShown) paintCursor(context, unit, cursor);
}

/** @param {Point} point @param {Keys} keys */
function click(point, keys) {
  if (!isEditable() || !holds([0, 0, ...viewer.size], point)) return select(null);
  const hit = keys.ctrlKey || keys.metaKey ? undefined : shapeAt(point);
  const proposed = hit && !labels().includes(hit);
  const taking = keys.altKey || keys.button === 2;
  const refinable = sheet.selected?.shape_type === "polygon" && kindOf(sheet.selected) === "object";
  if (taking || (keys.shiftKey && !proposed)) {
    if (refinable) outline(point, taking ? "outside" : "inside");
  } else if (proposed && keys.shiftKey) {
    edit(accepting([hit]));
  } else if (proposed) {
    reject(hit);
  } else if (hit) {
    fresh = null;
    select(hit);
  } else if (pen.tool === "dot") {
    create({ label: currentClass(), shape_type: "point", points: [rounded(point)] });
  } else if (pen.tool === "outline" || pen.tool === "box") {
    outline(point);
  } else {
    select(null);
  }
}

/** @param {Shape} shape */
function create(shape) {
  fresh = shape;
  add(shape);
}

/** Outlines a new object, or with `side` changes the selected one. Clicks take turns.
 * @param {Point} point @param {"inside" | "outside"} [side] */
function outline(point, side) {
  const [{ image, view }, label, boxed] = [sheet, currentClass(), pen.tool === "box"];
  const work = async () => {
    const old = side && sheet.selected;
    const known =
      old && clicks && same(clicks.shape, old)
        ? clicks
        : { inside: old ? [interior(old)] : [], outside: [] };
    const prompt = { inside: [...known.inside], outside: [...known.outside] };
    if (side) {
      // A click takes back an opposite one in the same place.
      const other = side === "inside" ? "outside" : "inside";
      const rest = prompt[other].filter((each) => distance(each, point) * viewer.zoom > REACH);
      if (rest.length || side === "inside") prompt[other] = rest;
    }
    prompt[side ?? "inside"].push(point);
    /** @type {Point[][]} */
    const rings = await call(`images/${image}/outlines`, { ...prompt, view });
    if (image !== sheet.image) return;
    if (!rings.length)
      return tell("No outline was found there. Zoom in and click again, or drag a box.");
    const others = rings.map((points) =>
      boxed && !old ? cornersOf(boxOf({ label, points })) : points,
    );
    const shape = {
      ...(old || { label, shape_type: boxed ? "rectangle" : "polygon" }),
      points: others[0],
    };
    clicks = { shape, ...prompt, others };
    if (old === fresh) fresh = shape;
    if (old) replace(old, shape);
    else create(shape);
  };
  canvas.style.cursor = "progress";
  unanswered++;
  outlining = outlining
    .then(work)
    .catch((error) => tell(error.message))
    .finally(() => --unanswered || canvas.style.removeProperty("cursor"));
}

/** @param {Box} box */
const cornersOf = (box) => [rounded(box.slice(0, 2)), rounded(box.slice(2))];

function anotherOutline() {
  if (!clicks || !sheet.selected || !same(clicks.shape, sheet.selected)) return;
  clicks.others = [...clicks.others.slice(1), clicks.others[0]];
  clicks.shape = { ...sheet.selected, points: clicks.others[0] };
  fresh = clicks.shape;
  replace(sheet.selected, clicks.shape);
}

/** @param {Point} start @param {Keys} keys */
function press(start, keys) {
  const reach = REACH / viewer.zoom;
  const own = keys.ctrlKey || keys.metaKey ? null : sheet.selected;
  const handle = own ? handlesOf(own).findIndex((corner) => distance(corner, start) <= reach) : -1;
  drag = {
    start,
    keys,
    moved: false,
    handle,
    shape: own && (handle >= 0 || isHit(own, start, reach)) ? own : null,
  };
}

/** @param {Point} point */
function move(point) {
  cursor = point;
  viewer.redraw();
  if (!drag) return;
  const { start, shape, handle, keys } = drag;
  drag.moved ||= distance(start, point) * viewer.zoom > STRAY;
  if (!drag.moved) return;
  if (keys.button || spaceHeld || !isEditable())
    return viewer.pan(start.map((value, i) => value - point[i]));
  if (shape && handle < 0) {
    const box = boxOf(shape);
    const shift = [0, 1].map((i) =>
      Math.min(Math.max(point[i] - start[i], -box[i]), viewer.size[i] - box[i + 2]),
    );
    drag.draft = fitted(
      shape,
      box.map((edge, i) => edge + shift[i % 2]),
    );
    return;
  }
  const anchor = shape ? handlesOf(shape)[(handle + 2) % 4] : start;
  const box = boxOf({ label: "", points: [viewer.clamped(anchor), viewer.clamped(point)] });
  const label = [LABELLED, IGNORE].includes(pen.tool) ? pen.tool : currentClass();
  drag.draft = shape
    ? fitted(shape, box)
    : { label, shape_type: "rectangle", points: cornersOf(box) };
}

function release() {
  if (!drag) return;
  const { start, keys, moved, shape, draft } = drag;
  drag = null;
  viewer.redraw();
  if (!moved && keys.button !== 1) return click(start, keys);
  if (!draft || (draft.points.length > 1 && area(boxOf(draft)) < 1)) return;
  if (shape) return replace(shape, draft);
  if (draft.label !== LABELLED) return create(draft);
  const box = boxOf(draft);
  const { remove, add } = accepting(proposals().filter((each) => holds(box, interior(each))));
  edit({ remove, add: [...add, draft], finished: [sheet.labels.finished, false] });
}

/** @param {Point} point */
function putCursor(point) {
  cursorShown = true;
  move(viewer.clamped(point));
  if (!holds(viewer.view, point, -20 / viewer.zoom)) viewer.centre(point);
}

/** To the next label or proposal in reading order. @param {number} step */
function hop(step) {
  const points = [...labels(), ...proposals()]
    .map(interior)
    .sort((a, b) => step * (a[1] - b[1] || a[0] - b[0]));
  const from = cursorShown && cursor;
  const next =
    points.find(([x, y]) => !from || step * (y - from[1] || x - from[0]) > 0) ?? points[0];
  if (next) putCursor(next);
}

/** Returns whether the key is one of the image's. @param {KeyboardEvent} event */
export function handleKey(event) {
  const at = cursor ?? viewer.toImage(viewer.screen.map((side) => side / 2));
  const way = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] }[
    event.key
  ];
  const key = event.key.toLowerCase();
  if (way) {
    putCursor(at.map((value, i) => value + (way[i] * (event.shiftKey ? 2 : 16)) / viewer.zoom));
  } else if (key === "x") {
    click(at, event);
  } else if (event.ctrlKey || event.metaKey || event.altKey) {
    return false;
  } else if (key === "v") {
    if (drag) release();
    else press(at, event);
  } else if (key === "[" || key === "]") {
    hop(key === "]" ? 1 : -1);
  } else if (key === "delete" || key === "backspace") {
    if (sheet.selected) edit({ remove: [sheet.selected] });
  } else if (key === "escape") {
    drag = null;
    select(null);
    return false;
  } else if (key === "c") {
    anotherOutline();
  } else if (key === "h") {
    pen.hidden = !pen.hidden;
    changed();
  } else if (key === " ") {
    spaceHeld = true;
  } else {
    return false;
  }
  return true;
}

/** @param {MouseEvent} event */
function pointOf(event) {
  const { left, top } = canvas.getBoundingClientRect();
  return viewer.toImage([event.clientX - left, event.clientY - top]);
}

canvas.onpointerdown = (event) => {
  canvas.setPointerCapture(event.pointerId);
  press(pointOf(event), event);
};
canvas.onpointermove = (event) => {
  cursorShown = false;
  move(pointOf(event));
};
canvas.onpointerup = release;
canvas.onpointerleave = () => {
  cursor = null;
  viewer.redraw();
};
canvas.oncontextmenu = (event) => event.preventDefault();
canvas.onwheel = (event) => {
  event.preventDefault();
  const pixels = event.deltaY * (event.deltaMode ? 30 : 1);
  viewer.zoomBy(Math.exp(-pixels * (event.ctrlKey ? 0.01 : 0.002)), pointOf(event));
};
for (const type of ["keyup", "blur"]) {
  addEventListener(type, () => {
    spaceHeld = false;
  });
}
addEventListener("sheet", () => viewer.redraw());
addEventListener("opened", () => {
  drag = null;
  cursor = cursorShown ? null : cursor;
  viewer.show(sheet.image, sheet.facts ? [sheet.facts.width, sheet.facts.height] : [0, 0]);
});
