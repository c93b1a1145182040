/** The list of images. Only the rows on the screen exist, so a folder may have any number. */

import { call, project, status } from "./api.js";
import { $, el, fill } from "./dom.js";
import { open, sheet } from "./sheet.js";

const ROW = 30;

let listed = [...project.names.keys()];
/** Each labelled image's objects, and whether it is finished. @type {Map<number, [number, boolean]>} */
let progress = new Map();
let revision = -1;

function render() {
  const { scrollTop, clientHeight } = $("images");
  const first = Math.floor(scrollTop / ROW);
  $("image-rows").style.height = `${listed.length * ROW}px`;
  const rows = listed.slice(first, first + clientHeight / ROW + 2).map((image, i) => {
    const [objects, finished] = progress.get(image) ?? [0, false];
    const title = project.names[image];
    const row = el(
      "button",
      {
        className: "item",
        title,
        ariaPressed: `${image === sheet.image}`,
        tabIndex: -1,
        onclick: () => open(image),
      },
      el("span", { className: "name" }, title),
      el(
        "span",
        { className: finished ? "done" : "faint" },
        finished ? `${objects} ✓` : `${objects || ""}`,
      ),
    );
    row.style.top = `${(first + i) * ROW}px`;
    return row;
  });
  fill($("image-rows"), rows);
}

/** @param {number} step */
function neighbour(step) {
  const image = listed[listed.indexOf(sheet.image) + step];
  if (image !== undefined) open(image);
}

$("previous").onclick = () => neighbour(-1);
$("following").onclick = () => neighbour(1);
$("images").onscroll = render;
new ResizeObserver(render).observe($("images"));
$("filter").oninput = () => {
  const text = $("filter").value.toLowerCase();
  listed = [...project.names.keys()].filter((image) =>
    project.names[image].toLowerCase().includes(text),
  );
  render();
};
$("filter").onkeydown = (event) => {
  if (event.key !== "Enter" || !listed.length) return;
  open(listed[0]);
  $("canvas").focus();
};
addEventListener("opened", () => {
  const [list, top] = [$("images"), listed.indexOf(sheet.image) * ROW];
  const hidden = top < list.scrollTop || top + ROW > list.scrollTop + list.clientHeight;
  if (top >= 0 && hidden) list.scrollTop = top - list.clientHeight / 2;
  render();
});
addEventListener("status", async () => {
  $("progress").textContent =
    `${status.finished} of ${project.names.length.toLocaleString("en")} finished`;
  if (revision === status.revision) return;
  revision = status.revision;
  /** @type {[number, number, boolean][]} */
  const rows = await call("images");
  progress = new Map(rows.map(([image, ...rest]) => [image, rest]));
  render();
});
