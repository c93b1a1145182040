/** The Label screen's controls. */

import { call, classNames, project, refresh, status } from "./api.js";
import { $, plural, tell } from "./dom.js";
import { IGNORE, kindOf, LABELLED, SUGGESTED } from "./shapes.js";
import { accepting, changed, edit, isEditable, isSample, open, proposals, sheet } from "./sheet.js";
import { chooseClass, handleKey, pen, viewer } from "./tools.js";

const ZOOM_STEP = 1.5;
const MOSAIC_PIXELS = 2 ** 25;
const MOSAIC =
  "Is every object of this large image labelled? All the rest will be learned as background. For a part of it, cancel and draw a Finished area.";
const EMPTY =
  "Does this image hold no object? All of it will be learned as background. To pass over it, cancel and press N.";
/** @type {Record<string, string>} */
const HINTS = {
  outline: "Click an object to outline it, or drag a box.",
  box: "Click an object to box it, or drag a box.",
  dot: "Click each object.",
  [LABELLED]: "Drag around an area in which every object is labelled or proposed.",
  [IGNORE]: "Drag around an area that is neither object nor background.",
};
const tools = [...$("tools").querySelectorAll("button")];

const labelled = () => status.classes.reduce((sum, [, count]) => sum + count, 0);

function hint() {
  if (!isEditable()) return "";
  if (pen.waiting)
    return "Preparing for clicks; the first start downloads two networks. Boxes can be drawn already.";
  if (pen.hidden) return "The labels are hidden. H shows them.";
  if ([LABELLED, IGNORE].includes(pen.tool)) return HINTS[pen.tool];
  if (isSample())
    return "Checking the sample: reject what is wrong, add what is missing, and press Enter.";
  const proposed = proposals().length;
  if (sheet.selected?.shape_type === "polygon")
    return `C tries another outline; Shift + click adds, a right click takes. ${proposed ? "Click wrong proposals (dashed) away." : ""}`;
  if (proposed) return "Click wrong proposals (dashed) away, add what is missed, and press Enter.";
  return HINTS[pen.tool] + (labelled() < 2 ? " After two, the model proposes the rest." : "");
}

function render() {
  const { labels, facts, image, thinking } = sheet;
  const count = proposals().length;
  for (const tool of tools) tool.ariaPressed = `${tool.value === pen.tool}`;
  $("name").textContent = isSample()
    ? `Sample: ${facts?.name ?? ""}`
    : (project.names[image] ?? "");
  $("hint").textContent = $("hint").title = hint();
  $("fault").textContent = labels.fault;
  $("fault").hidden = !labels.fault;
  $("thinking").textContent = thinking ? "looking…" : "";
  $("accept-text").textContent = count ? `Accept ${plural(count, "proposal")}` : "No proposals";
  $("accept").disabled = !count;
  $("finish-text").textContent =
    labels.finished || !isEditable()
      ? "Next image"
      : count
        ? "Accept, finish, next"
        : "Finish, next";
  $("finished").checked = labels.finished;
  $("finished").disabled = !isEditable();
  $("threshold").disabled = isSample();
}

/** A finished image has no use for finished areas. @param {Shape[]} accepted */
function finish(accepted) {
  const { remove, add } = accepting(accepted);
  const spent = sheet.labels.shapes.filter((shape) =>
    [LABELLED, SUGGESTED].includes(kindOf(shape)),
  );
  return edit({ remove: [...new Set([...remove, ...spent])], add, finished: [false, true] });
}

/** A newcomer may press Enter only to see the next image. */
function mayFinish() {
  if (viewer.size[0] * viewer.size[1] >= MOSAIC_PIXELS) return confirm(MOSAIC);
  const begun = labelled() || status.finished || sheet.labels.shapes.length || proposals().length;
  return Boolean(begun) || isSample() || confirm(EMPTY);
}

async function goOn() {
  if (isSample()) {
    await refresh();
    const next = status.count.waiting.find((image) => image !== sheet.image);
    if (next !== undefined) return open(next);
    location.hash = "count";
    return dispatchEvent(new Event("checked"));
  }
  const next = await call(`images/${sheet.image}/next`, {});
  if (next !== null) return open(next);
  tell("No other image is left to finish. Go on to Review or Count.", "notice");
}

let leaving = false;
/** A second Enter must not finish an image that nobody has seen. */
$("finish").onclick = async () => {
  if (leaving) return;
  leaving = true;
  try {
    if (!sheet.labels.finished && isEditable()) {
      if (!mayFinish()) return;
      await finish(proposals());
    }
    await goOn();
  } finally {
    leaving = false;
  }
};
$("skip").onclick = goOn;
$("accept").onclick = () => edit(accepting(proposals()));
$("finished").onchange = () => {
  if (sheet.labels.finished) edit({ finished: [true, false] });
  else if (mayFinish()) finish([]);
  render();
};
$("threshold").value = `${1 - sheet.threshold}`;
$("threshold").oninput = () => {
  sheet.threshold = 1 - $("threshold").valueAsNumber;
  changed();
};
for (const tool of tools) {
  tool.onclick = () => {
    pen.tool = tool.value;
    changed();
  };
}
$("fit").onclick = () => viewer.fit();
$("zoom-in").onclick = () => viewer.zoomBy(ZOOM_STEP);
$("zoom-out").onclick = () => viewer.zoomBy(1 / ZOOM_STEP);

/** Whether each image is shown with its own values stretched. */
let stretching = false;

/** @param {number[] | null} levels */
function setLevels(levels) {
  const { facts } = sheet;
  if (!facts) return;
  viewer.levels = levels;
  for (const [i, id] of ["low", "high"].entries()) {
    const value = (levels ?? facts.usual)[i];
    Object.assign($(id), { min: facts.extremes[0], max: facts.extremes[1], value });
    $(`${id}-value`).value = `${+value.toPrecision(Math.abs(value) < 100 ? 2 : 5)}`.replace(
      /^(\d{3,})\..*/,
      "$1",
    );
  }
  viewer.redraw();
}

/** @param {boolean} stretch */
function ownLevels(stretch) {
  stretching = stretch;
  setLevels((stretch && sheet.facts?.stretched) || null);
}

for (const id of ["low", "high"])
  $(id).oninput = () => setLevels([$("low").valueAsNumber, $("high").valueAsNumber]);
$("stretch").onclick = () => ownLevels(true);
$("unstretch").onclick = () => ownLevels(false);

/** @param {KeyboardEvent} event */
export function key(event) {
  const name =
    /^[1-9]$/.test(event.key) && !event.ctrlKey && !event.metaKey && classNames()[+event.key - 1];
  if (name) chooseClass(name, true);
  return Boolean(name) || handleKey(event);
}

export function show() {
  $("canvas").focus();
}

addEventListener("sheet", render);
addEventListener("status", render);
addEventListener("opened", () => {
  if (!isSample()) sessionStorage.setItem("image", project.names[sheet.image]);
  ownLevels(stretching);
});
addEventListener("reversed", (event) => {
  const image = /** @type {CustomEvent<number>} */ (event).detail;
  if (image !== sheet.image && !$("label-screen").hidden) open(image);
});
