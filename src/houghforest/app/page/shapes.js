/** The geometry of shapes, in the pixels of their image. */

export const REJECTED = "_rejected_";
export const SUGGESTED = "_suggested_";
export const LABELLED = "_labelled_";
export const IGNORE = "_ignore_";

/** @param {Shape} shape */
export function kindOf(shape) {
  const name = shape.label.trim().toLowerCase();
  if (/^_labell?ed_$/.test(name)) return LABELLED;
  return shape.aside ?? (/^(_ignore_|__ignore__|_background_)$/.test(name) ? IGNORE : "object");
}

/** @param {Shape} a @param {Shape} b */
export const same = (a, b) =>
  a.label === b.label &&
  a.aside === b.aside &&
  a.points.length === b.points.length &&
  a.points.every(([x, y], i) => x === b.points[i][0] && y === b.points[i][1]);

/** @param {Shape} shape @returns {Box} */
export function boxOf({ points, shape_type }) {
  if (shape_type === "circle") {
    const [x, y] = points[0];
    const radius = distance(points[0], points[points.length - 1]);
    return [x - radius, y - radius, x + radius, y + radius];
  }
  const box = [Infinity, Infinity, -Infinity, -Infinity];
  for (const point of points) {
    for (const axis of [0, 1]) {
      box[axis] = Math.min(box[axis], point[axis]);
      box[axis + 2] = Math.max(box[axis + 2], point[axis]);
    }
  }
  return box;
}

/** @param {Box} box @returns {Point[]} */
export const corners = ([x0, y0, x1, y1]) => [
  [x0, y0],
  [x1, y0],
  [x1, y1],
  [x0, y1],
];
/** @param {Box} box */
export const middle = ([x0, y0, x1, y1]) => [(x0 + x1) / 2, (y0 + y1) / 2];
/** @param {Box} box */
export const area = ([x0, y0, x1, y1]) => Math.max(x1 - x0, 0) * Math.max(y1 - y0, 0);
/** @param {Point} a @param {Point} b */
export const distance = (a, b) => Math.hypot(a[0] - b[0], a[1] - b[1]);
/** @param {Point} point */
export const rounded = (point) => point.map((value) => Math.round(100 * value) / 100);
/** @param {Box} box @param {Point} point */
export const holds = ([x0, y0, x1, y1], [x, y], margin = 0) =>
  x >= x0 - margin && x <= x1 + margin && y >= y0 - margin && y <= y1 + margin;

/** Intersection over union. @param {Box} a @param {Box} b */
export function overlap(a, b) {
  const shared = area(a.map((edge, i) => (i < 2 ? Math.max : Math.min)(edge, b[i])));
  return shared / (area(a) + area(b) - shared || 1);
}

/** The closed line that shows a shape; for a dot, its point. @param {Shape} shape */
export function ringOf(shape) {
  const box = boxOf(shape);
  if (shape.shape_type !== "circle")
    return /rectangle$|mask/.test(shape.shape_type ?? "") && shape.points.length === 2
      ? corners(box)
      : shape.points;
  const [[x, y], radius] = [middle(box), (box[2] - box[0]) / 2];
  return Array.from({ length: 48 }, (_, i) => [
    x + radius * Math.cos((i * Math.PI) / 24),
    y + radius * Math.sin((i * Math.PI) / 24),
  ]);
}

/** Where a ring crosses the row `y`, from left to right. @param {Point[]} ring @param {number} y */
const crossings = (ring, y) =>
  ring
    .flatMap(([x0, y0], i) => {
      const [x1, y1] = ring[(i + 1) % ring.length];
      return y0 > y !== y1 > y ? [x0 + ((y - y0) / (y1 - y0)) * (x1 - x0)] : [];
    })
    .sort((a, b) => a - b);

/** An area is hit only at its border, so that the objects in it can be reached.
 * @param {Shape} shape @param {Point} point @param {number} reach */
export function isHit(shape, point, reach) {
  const box = boxOf(shape);
  if (!holds(box, point, reach)) return false;
  if ([LABELLED, IGNORE].includes(kindOf(shape))) return !holds(box, point, -reach);
  const ring = ringOf(shape);
  if (ring.length < 3 || area(box) < 4 * reach ** 2) return true;
  return crossings(ring, point[1]).filter((x) => x < point[0]).length % 2 === 1;
}

/** A point that is well inside a shape. @param {Shape} shape */
export function interior(shape) {
  const [x, y] = middle(boxOf(shape));
  const xs = crossings(ringOf(shape), y);
  const spans = xs.flatMap((left, i) => (i % 2 ? [] : [[left, xs[i + 1]]]));
  const [left, right] = spans.sort((a, b) => b[1] - b[0] - (a[1] - a[0]))[0] ?? [x, x];
  return [(left + right) / 2, y];
}

/** The shape, moved and stretched to fill another box. @param {Shape} shape @param {Box} box */
export function fitted(shape, box) {
  const old = boxOf(shape);
  /** @param {number} value @param {number} i */
  const moved = (value, i) =>
    box[i] + ((value - old[i]) * (box[i + 2] - box[i])) / (old[i + 2] - old[i] || 1);
  return { ...shape, points: shape.points.map((point) => rounded(point.map(moved))) };
}
