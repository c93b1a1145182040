/** The screens, the keyboard, and keeping up with the server. */

import "./accuracy.js";
import "./images.js";
import { project, refresh } from "./api.js";
import * as count from "./count.js";
import { $, tell } from "./dom.js";
import * as label from "./label.js";
import * as review from "./review.js";
import { open } from "./sheet.js";

const POLL = 1000;
const SCREENS = { label, review, count };

const current = () =>
  /** @type {keyof typeof SCREENS} */ (
    Object.hasOwn(SCREENS, location.hash.slice(1)) ? location.hash.slice(1) : "label"
  );

function showScreen() {
  for (const link of document.querySelectorAll("nav a")) {
    const name = link.getAttribute("href")?.slice(1);
    link.ariaCurrent = `${name === current()}`;
    $(`${name}-screen`).hidden = name !== current();
  }
  SCREENS[current()].show();
}

/** A control that the keyboard has reached keeps the keys that work it. @param {KeyboardEvent} event */
function belongsToControl({ target, key }) {
  if (!(target instanceof HTMLElement) || document.querySelector("dialog[open]")) return true;
  if (target.matches("input:not([type=range], [type=checkbox]), select")) return true;
  if (target.matches("[type=range]") && key.startsWith("Arrow")) return true;
  return (
    target.matches("a, button, input") &&
    (key === " " || (key === "Enter" && !target.matches("input")))
  );
}

addEventListener("keydown", (event) => {
  if (belongsToControl(event)) return;
  const letter =
    event.key.length > 1
      ? event.key
      : event.shiftKey
        ? event.key.toUpperCase()
        : event.key.toLowerCase();
  const typed = `${event.ctrlKey || event.metaKey ? "ctrl+" : ""}${event.altKey ? "alt+" : ""}${letter}`;
  const buttons = /** @type {HTMLElement[]} */ ([...document.querySelectorAll("[data-key]")]);
  const button = buttons.find(
    (each) => each.offsetParent && each.dataset.key?.split(" ").includes(typed),
  );
  if (!(event.repeat && typed === "Enter")) button?.click();
  if (button || SCREENS[current()].key(event)) event.preventDefault();
});

// After a click on a button, Enter must still finish the image and not press that button again.
$("label-screen").addEventListener("click", ({ detail, target }) => {
  if (detail && target instanceof Element && target.closest("button:not([popovertarget])"))
    $("canvas").focus();
});
for (const id of ["undo", "redo"]) $(id).onmousedown = (event) => event.preventDefault();
$("help").onclick = () =>
  /** @type {HTMLDialogElement} */ (document.getElementById("keys")).showModal();
addEventListener("hashchange", showScreen);

$("folder").textContent = $("folder").title = project.folder;
document.title = `${project.folder} · houghforest`;
showScreen();
open(Math.max(project.names.indexOf(sessionStorage.getItem("image") ?? ""), 0));
for (;;) {
  await refresh().catch((error) => tell(error.message));
  await new Promise((resolve) => setTimeout(resolve, POLL));
}
