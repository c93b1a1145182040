/** The Review screen: the objects of one class, the doubtful first, to mend in bulk. */

import { call, classNames, colourOf, pictureAddress, project, status } from "./api.js";
import { classRow, relabelling } from "./classes.js";
import { $, el, fill, plural, svg, swatch } from "./dom.js";
import { make } from "./edits.js";
import { middle, ringOf, same } from "./shapes.js";
import { open, select, sheet } from "./sheet.js";
import { viewer } from "./tools.js";

const PAGE = 120;
const CONTEXT = 1.7;
const DOT_SPAN = 48;

let name = "";
let most = PAGE;
/** @type {Reviewed[]} */
let objects = [];
/** @type {Set<Reviewed>} */
let chosen = new Set();
let anchor = 0;

const total = () => status.classes.find(([each]) => each === name)?.[1] ?? 0;

/** @param {Reviewed} object @param {number} position */
function card(object, position) {
  const { image, box, shapes, why } = object;
  const span = Math.ceil(CONTEXT * Math.max(box[2] - box[0], box[3] - box[1])) || DOT_SPAN;
  const [x, y] = middle(box).map((value) => Math.max(Math.round(value - span / 2), 0));
  const marks = shapes.map(ringOf).map((ring) => {
    return ring.length > 1
      ? svg("polygon", { points: ring.join(" ") })
      : svg("circle", { cx: ring[0][0], cy: ring[0][1], r: 2 });
  });
  const picture = el("img", { alt: "", loading: "lazy" });
  // At the image's border the picture is smaller than its window.
  picture.src = pictureAddress(image, [x, y, x + span, y + span], 256, viewer.levels);
  picture.onload = () => {
    const across = Math.min(span, 256);
    picture.style.scale = `${Math.min(Math.max(picture.naturalWidth, picture.naturalHeight) / across, 1)}`;
  };
  return el(
    "button",
    {
      className: "card",
      title: project.names[image],
      onclick: (event) => toggle(position, event.shiftKey),
      ondblclick: () => visit(object),
    },
    picture,
    svg("svg", { viewBox: `${x} ${y} ${span} ${span}`, stroke: colourOf(name) }, ...marks),
    el("span", { className: `name ${why ? "notice" : "faint"}` }, why || project.names[image]),
  );
}

/** @param {number} position @param {boolean} range */
function toggle(position, range) {
  if (range)
    for (const object of objects.slice(Math.min(anchor, position), Math.max(anchor, position) + 1))
      chosen.add(object);
  else if (!chosen.delete(objects[position])) chosen.add(objects[position]);
  anchor = position;
  render();
}

/** @param {Reviewed} object */
async function visit({ image, box, shapes }) {
  location.hash = "label";
  await open(image);
  const span = 5 * Math.max(box[2] - box[0], box[3] - box[1], DOT_SPAN / 2);
  viewer.centre(middle(box), Math.max(viewer.zoom, Math.min(...viewer.screen) / span));
  select(sheet.labels.shapes.find((shape) => same(shape, shapes[0])) ?? null);
}

/** @param {string} [label] */
async function mend(label) {
  if (!chosen.size || label === name) return;
  const edits = relabelling([...chosen], label);
  objects = objects.filter((object) => !chosen.has(object));
  showObjects();
  await make(...edits);
}

function showObjects() {
  chosen = new Set();
  const onclick = () => load(name, most + PAGE);
  const more = objects.length >= most ? [el("p", {}, el("button", { onclick }, "Show more"))] : [];
  $("grid").replaceChildren(...objects.map(card), ...more);
  render();
}

function render() {
  const rows = status.classes.map(([each, count]) =>
    classRow(each, count.toLocaleString("en"), each === name, () => load(each)),
  );
  fill($("review-classes"), rows);
  const others = chosen.size ? classNames().filter((each) => each !== name) : [];
  fill(
    $("relabel"),
    others.map((each) =>
      el("button", { onclick: () => mend(each) }, "Make ", swatch(colourOf(each)), ` ${each}`),
    ),
  );
  const shown = total()
    ? `${plural(total(), "object")}, the doubtful first. Click to select.`
    : "Nothing is labelled in this class yet.";
  $("chosen").textContent = chosen.size ? `${chosen.size} selected` : shown;
  $("remove").disabled = !chosen.size;
  $("visit").disabled = chosen.size !== 1;
  for (const [i, object] of objects.entries())
    $("grid").children[i].ariaPressed = `${chosen.has(object)}`;
}

/** @param {string} wanted */
async function load(wanted, count = PAGE) {
  [name, most] = [wanted, count];
  const answer = await call(`review?name=${encodeURIComponent(name)}&most=${most}`);
  if (name !== wanted) return;
  objects = answer;
  showObjects();
}

export function show() {
  if (!$("review-screen").hidden)
    load(classNames().includes(name) ? name : (classNames()[0] ?? ""));
}

/** @param {KeyboardEvent} event */
export function key(event) {
  const cards = /** @type {HTMLElement[]} */ ([...$("grid").querySelectorAll(".card")]);
  const columns = cards.filter((each) => each.offsetTop === cards[0].offsetTop).length;
  const step = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -columns, ArrowDown: columns }[event.key];
  const label = /^[1-9]$/.test(event.key) && classNames()[+event.key - 1];
  const at = cards.findIndex((each) => each.matches(":focus"));
  if (step) cards[at < 0 ? 0 : at + step]?.focus();
  if (label && chosen.size) mend(label);
  else if (label) load(label);
  if (event.key === "Escape") {
    chosen.clear();
    render();
  }
  return Boolean(step || label);
}

$("remove").onclick = () => mend();
$("visit").onclick = () => visit([...chosen][0]);
$("choose-all").onclick = () => {
  chosen = new Set(objects);
  render();
};
addEventListener("status", render);
addEventListener("renamed", show);
addEventListener("reversed", () => addEventListener("saved", show, { once: true }));
