/** How labels and proposals look. Sizes are in screen pixels, of which one is `unit` in the image. */

import { colourOf } from "./api.js";
import { boxOf, corners, IGNORE, kindOf, LABELLED, middle, ringOf } from "./shapes.js";

const DOT = 5;
const HANDLE = 4;

/** @param {CanvasRenderingContext2D} context @param {number} unit @param {Shape} shape
 * @param {{proposed?: boolean, lit?: boolean}} look */
export function paintShape(context, unit, shape, { proposed = false, lit = false }) {
  const kind = kindOf(shape);
  const ring = ringOf(shape);
  const colour =
    kind === LABELLED ? "#ffffff" : kind === IGNORE ? "#9aa0a8" : colourOf(shape.label);
  context.beginPath();
  if (/^point/.test(shape.shape_type ?? "")) {
    for (const [x, y] of ring) {
      context.moveTo(x + DOT * unit, y);
      context.arc(x, y, DOT * unit, 0, 2 * Math.PI);
    }
  } else {
    for (const [x, y] of ring) context.lineTo(x, y);
    if (!/^line/.test(shape.shape_type ?? "")) context.closePath();
  }
  const opacity =
    kind === IGNORE ? 0.55 : kind === LABELLED ? 0 : proposed ? 0 : ring.length === 1 ? 0.9 : 0.2;
  context.globalAlpha = opacity + (lit && kind !== LABELLED ? 0.15 : 0);
  context.fillStyle = colour;
  context.fill("evenodd");
  context.lineJoin = "round";
  context.globalAlpha = 0.55;
  stroke(context, "#000", (lit ? 4.5 : 3.5) * unit);
  context.globalAlpha = 1;
  if (proposed) {
    stroke(context, "#fff", 1.75 * unit);
    context.setLineDash([6 * unit, 4 * unit]);
  }
  stroke(context, colour, (lit ? 2.75 : 1.75) * unit);
  context.setLineDash([]);
}

/** @param {CanvasRenderingContext2D} context @param {number} unit @param {Shape} shape */
export function paintHandles(context, unit, shape) {
  context.fillStyle = "#fff";
  for (const [x, y] of handlesOf(shape)) {
    context.beginPath();
    context.rect(x - HANDLE * unit, y - HANDLE * unit, 2 * HANDLE * unit, 2 * HANDLE * unit);
    context.fill();
    stroke(context, "#000", unit);
  }
}

/** The corners by which a shape is resized. @param {Shape} shape */
export const handlesOf = (shape) =>
  shape.points.length > 1 && shape.shape_type !== "mask" ? corners(boxOf(shape)) : [];

/** A small cross, to show what a click has done.
 * @param {CanvasRenderingContext2D} context @param {number} unit @param {Shape} shape */
export function paintRejected(context, unit, shape) {
  const [[x, y], arm] = [middle(boxOf(shape)), HANDLE * unit];
  context.beginPath();
  for (const way of [1, -1]) {
    context.moveTo(x - arm, y - way * arm);
    context.lineTo(x + arm, y + way * arm);
  }
  stroke(context, "#0008", 3.5 * unit);
  stroke(context, "#ff6b5e", 1.5 * unit);
}

/** @param {CanvasRenderingContext2D} context @param {number} unit @param {Point} point */
export function paintCursor(context, unit, [x, y]) {
  context.beginPath();
  for (const [dx, dy] of [
    [1, 0],
    [-1, 0],
    [0, 1],
    [0, -1],
  ]) {
    context.moveTo(x + 3 * dx * unit, y + 3 * dy * unit);
    context.lineTo(x + 14 * dx * unit, y + 14 * dy * unit);
  }
  stroke(context, "#000", 4 * unit);
  stroke(context, "#fff", 2 * unit);
}

/** @param {CanvasRenderingContext2D} context @param {string} colour @param {number} width */
function stroke(context, colour, width) {
  context.strokeStyle = colour;
  context.lineWidth = width;
  context.stroke();
}
