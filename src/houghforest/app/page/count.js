/** The Count screen. */

import { call, colourOf, project, refresh, request, status } from "./api.js";
import { $, el, fill, plural, swatch } from "./dom.js";
import { open } from "./sheet.js";

const LISTED_FAILURES = 5;
const FAST = "The full model teaches the fast one on your other images, in a few minutes.";

/** The size of the sample that was last drawn. */
let check = 0;

async function run() {
  await call("count", { check, masks: $("masks").checked });
  await refresh();
}

/** @param {NonNullable<Status["count"]["result"]>} result */
function basis({ images, tiles, checked, known, classes }) {
  const more = Object.values(classes).map((total) => total.more_to_halve);
  const most = Math.max(0, ...more.map(Number));
  let text = `${plural(images, "image")}${tiles ? ` in ${plural(tiles, "tile")}` : ""}: ${checked} checked at random`;
  text += known ? `, and ${known} more taken from your labels. ` : ". ";
  if (more.includes(null)) return `${text}An interval needs a checked sample of at least 5.`;
  return most ? `${text}Checking about ${most} more would halve each interval.` : text;
}

function render() {
  const { progress, error, failures, result, waiting, outdated } = status.count;
  const learned = status.training.images;
  $("count-about").textContent =
    `${plural(project.names.length, "image")}. ` +
    (learned
      ? `The model has learned from ${plural(learned, "image")}, and takes in your latest labels first.`
      : "A model is trained on your labels first.");
  $("run").disabled = $("draw").disabled = Boolean(progress);
  $("stop").hidden = $("count-progress").hidden = !progress;
  if (progress) {
    const [step, done, all] = progress;
    $("count-step").textContent = all
      ? `${step}: ${done.toLocaleString("en")} of ${all.toLocaleString("en")}`
      : `${[step, status.training.step.toLowerCase()].filter(Boolean).join(": ")}…`;
    if (all) $("count-bar").setAttribute("value", `${done / all}`);
    else $("count-bar").removeAttribute("value");
  }
  const left = failures.length
    ? [`The total leaves out ${plural(failures.length, "image")} that could not be searched:`]
    : [];
  const odd = result?.unfamiliar ?? [];
  if (odd.length)
    left.unshift(
      `Unlike the labelled images, so label some of them: ${odd.slice(0, LISTED_FAILURES).join(", ")}${odd.length > LISTED_FAILURES ? ` and ${odd.length - LISTED_FAILURES} more` : ""}.`,
    );
  if (outdated && !progress) left.unshift("The model has learned more since. Count again.");
  const errors = [error, ...left, ...failures.slice(0, LISTED_FAILURES)].filter(Boolean);
  fill(
    $("count-errors"),
    errors.map((text) => el("div", {}, text)),
  );
  $("check").hidden = !waiting.length;
  $("check").textContent = `Check the ${waiting.length} left`;
  const header = el(
    "tr",
    {},
    ...["Class", "Found", "Total", "95% interval"].map((title) => el("th", {}, title)),
  );
  const rows = Object.entries(result?.classes ?? {}).map(([name, { found, total, low, high }]) => {
    const [a, b, c, d] = [found, total, low, high].map((figure) => figure?.toLocaleString("en"));
    const figures = [a, b, c ? `${c} to ${d}` : "–"].map((text) => el("td", {}, `${text}`));
    return el("tr", {}, el("td", {}, swatch(colourOf(name)), ` ${name}`), ...figures);
  });
  fill($("totals"), result ? [header, ...rows] : []);
  $("basis").textContent = result ? basis(result) : "Nothing is counted yet.";
  const { step } = status.training;
  $("save-step").textContent = step && saving.some((x) => x.ariaBusy) ? `${step}…` : FAST;
  for (const button of saving)
    button.disabled =
      Boolean(button.ariaBusy) || !(result || ["model", "fast", "labels"].includes(button.value));
}

const saving = [...$("saving").querySelectorAll("button")];
for (const button of saving) {
  button.onclick = async () => {
    button.ariaBusy = "true";
    render();
    try {
      const response = await request("save", { what: button.value, format: $("format").value });
      const download = response.headers.get("Content-Disposition")?.split('"')[1];
      el("a", { href: URL.createObjectURL(await response.blob()), download }).click();
    } finally {
      button.ariaBusy = null;
      render();
    }
  };
}
$("format").append(
  ...Object.entries(project.formats).map(([value, title]) => el("option", { value }, title)),
);
$("run").onclick = run;
$("stop").onclick = () => call("count/stop", {});
$("draw").onclick = () => {
  if (!$("sample").reportValidity()) return;
  check = $("sample").valueAsNumber || 0;
  run();
};
$("check").onclick = () => {
  location.hash = "label";
  open(status.count.waiting[0]);
};
addEventListener("status", render);
addEventListener("checked", run);

export const show = render;
export const key = () => false;
