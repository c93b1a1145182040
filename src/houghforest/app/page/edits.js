/** Saving edits in order, and undoing them. An edit that cannot be saved waits, and is tried again. */

import { call, refresh } from "./api.js";
import { $, tell, untell } from "./dom.js";
import { same } from "./shapes.js";

const UNSAVED = "Not saved: ";
const RETRY = 2000;

/** @type {Edit[]} */
const waiting = [];
/** @type {Edit[][]} */
const done = [];
/** @type {Edit[][]} */
const undone = [];
/** @type {Promise<void> | null} */
let saving = null;
/** Grows with each edit that is made or saved, so that an older answer can be known as stale. */
export let clock = 0;

/** The labels after an edit, as the server will have them. @param {Labels} labels @param {Edit} edit */
export function applied(labels, { remove = [], add = [], finished }) {
  const gone = [...remove, ...add];
  const kept = labels.shapes.filter((shape) => !gone.some((other) => same(shape, other)));
  return { ...labels, shapes: [...kept, ...add], finished: finished?.[1] ?? labels.finished };
}

/** @param {number} image @returns {Promise<Labels>} With the edits that still wait. */
export async function labelsOf(image) {
  const own = () => waiting.filter((edit) => edit.image === image);
  const before = own();
  const labels = await call(`images/${image}/labels`);
  return [...new Set([...before, ...own()])].reduce(applied, labels);
}

/** One step of the history. @param {Edit[]} edits */
export function make(...edits) {
  done.push(edits);
  undone.length = 0;
  return send(edits);
}

/** @param {Edit[][]} from @param {Edit[][]} to */
function reverse(from, to) {
  const edits = from.pop()?.toReversed().map(inverse);
  if (!edits) return;
  to.push(edits);
  send(edits);
  dispatchEvent(new CustomEvent("reversed", { detail: edits[0].image }));
}

/** @param {Edit} edit @returns {Edit} */
const inverse = ({ image, remove, add, finished }) => ({
  image,
  remove: add,
  add: remove,
  finished: finished && [finished[1], finished[0]],
});

/** @param {Edit[]} edits */
function send(edits) {
  clock++;
  waiting.push(...edits);
  for (const detail of edits) dispatchEvent(new CustomEvent("edit", { detail }));
  $("undo").disabled = !done.length;
  $("redo").disabled = !undone.length;
  return save();
}

function save() {
  saving ??= drain().finally(() => {
    saving = null;
  });
  return saving;
}

/** An image whose file cannot be written does not hold up the others. */
async function drain() {
  $("saved").textContent = "Saving…";
  const stuck = new Set();
  for (;;) {
    const edit = waiting.find(({ image }) => !stuck.has(image));
    if (!edit) break;
    try {
      await call(`images/${edit.image}/labels`, { ...edit, finished: edit.finished?.[1] });
      waiting.splice(waiting.indexOf(edit), 1);
      clock++;
    } catch (error) {
      stuck.add(edit.image);
      tell(
        `${UNSAVED}${/** @type {Error} */ (error).message} — Your edits wait in this tab, which keeps trying.`,
      );
    }
  }
  $("saved").textContent = waiting.length ? "Not saved" : "Saved";
  $("saved").className = waiting.length ? "error" : "";
  if (waiting.length) return;
  untell(UNSAVED);
  dispatchEvent(new Event("saved"));
  refresh();
}

setInterval(() => waiting.length && save(), RETRY);
addEventListener("beforeunload", (event) => waiting.length && event.preventDefault());
$("undo").onclick = () => reverse(done, undone);
$("redo").onclick = () => reverse(undone, done);
