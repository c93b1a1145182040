/** The list of classes, and naming them. */

import { call, classNames, colourOf, refresh, status } from "./api.js";
import { $, el, fill, swatch } from "./dom.js";
import { make } from "./edits.js";
import { kindOf } from "./shapes.js";
import { sheet } from "./sheet.js";
import { chooseClass, currentClass } from "./tools.js";

/** @param {string} name @param {string} figures @param {boolean} current @param {() => void} onclick */
export function classRow(name, figures, current, onclick) {
  const key = classNames().indexOf(name) + 1;
  const ondblclick = () => rename(name);
  const row = el(
    "button",
    {
      className: "item",
      ariaPressed: `${current}`,
      title: "Double-click or F2 renames it",
      onclick,
      ondblclick,
    },
    swatch(colourOf(name)),
    el("span", { className: "name" }, name),
    el("span", { className: "faint" }, figures),
    key < 10 ? el("kbd", {}, `${key}`) : "",
  );
  row.onkeydown = (event) => {
    if (event.key === "F2") rename(name);
  };
  return row;
}

/** The edits that give objects another class, or with none delete them.
 * @param {Reviewed[]} objects @param {string} [label] @returns {Edit[]} */
export function relabelling(objects, label) {
  return [...Map.groupBy(objects, ({ image }) => image)].map(([image, own]) => {
    const remove = own.flatMap(({ shapes }) => shapes);
    return { image, remove, add: label ? remove.map((shape) => ({ ...shape, label })) : [] };
  });
}

/** @param {string} old */
async function rename(old) {
  const typed = prompt(
    "A new name for this class. An empty one drops a class that has no objects.",
    old,
  );
  if (typed === null || typed === old) return;
  /** @type {Reviewed[]} */
  const objects = await call(`review?name=${encodeURIComponent(old)}`);
  const name = await call("classes", { old, new: typed.trim() || null });
  if (name && objects.length) {
    await make(...relabelling(objects, name));
    await call("classes", { old });
  }
  await refresh();
  dispatchEvent(new Event("renamed"));
}

function render() {
  const here = sheet.labels.shapes.filter((shape) => kindOf(shape) === "object");
  const rows = status.classes.map(([name, count]) => {
    const own = here.filter((shape) => shape.label.trim() === name).length;
    return classRow(name, `${own} · ${count.toLocaleString("en")}`, name === currentClass(), () =>
      chooseClass(name),
    );
  });
  fill($("classes"), rows);
  $("class-name").placeholder = rows.length ? "Add a class" : "Name what you count";
}

$("new-class").onsubmit = async (event) => {
  event.preventDefault();
  const typed = $("class-name").value;
  $("class-name").value = "";
  $("canvas").focus();
  const name = await call("classes", { new: typed });
  await refresh();
  chooseClass(name);
};
addEventListener("status", render);
addEventListener("sheet", render);
