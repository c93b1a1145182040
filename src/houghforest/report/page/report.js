// Names reach the page only as text nodes and attribute values, never as markup.

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const perClass = new Map(Object.entries(data.scores.per_class));
const curves = new Map(Object.entries(data.curves));
const unfamiliar = new Set(data.scores.unfamiliar);

const ALL = data.classes.length;
const FIRST_TILES = 16;
const NAMED_IMAGES = 10;
const PLOT = { left: 46, top: 8, side: 280 };
const expanded = new Set();
let printing = false;

const percent = (fraction) => (fraction === undefined ? "–" : (100 * fraction).toFixed(1));
const share = (fraction) => (fraction === undefined ? "–" : `${percent(fraction)}%`);
const whole = (count) => count.toLocaleString("en");
const signed = (fraction) => (fraction > 0 ? "+" : "") + percent(fraction);
const marked = (file) => (unfamiliar.has(file) ? `${file} (unfamiliar)` : file);
const colour = (classId) => `oklch(0.64 0.16 ${(255 + 137.5 * classId) % 360})`;

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}
const html = (tag, attributes = {}, ...children) =>
  fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

function showTable(id, header, rows) {
  const cell = (value) =>
    value instanceof HTMLTableCellElement ? value
      : html("td", {}, typeof value === "number" ? whole(value) : value);
  byId(id).replaceChildren(
    html("tr", {}, ...header.map((title) => html("th", { scope: "col" }, title))),
    ...rows.map((row) => html("tr", {}, ...row.map(cell))),
  );
}

function classCell(classId) {
  if (classId === ALL) return "all classes";
  const swatch = html("span", { class: "swatch", style: `background: ${colour(classId)}` });
  return html("td", {}, swatch, data.classes[classId]);
}

/** Empties a square chart from 0 to `top`, draws its axes, and returns ways to add marks. */
function chart(id, top, xTitle, yTitle) {
  const x = (value) => PLOT.left + (PLOT.side * value) / top;
  const y = (value) => PLOT.top + PLOT.side * (1 - value / top);
  const node = fill(byId(id), { viewBox: "0 0 336 332" }, []);
  const line = (kind, x1, y1, x2, y2) =>
    node.append(svg("line", { class: kind, x1: x(x1), y1: y(y1), x2: x(x2), y2: y(y2) }));
  node.replaceChildren(
    svg("text", { x: x(top / 2), y: y(0) + 38 }, xTitle),
    svg("text", { transform: `translate(10 ${y(top / 2)}) rotate(-90)` }, yTitle),
  );
  for (let step = 0; step <= 5; step++) {
    const tick = (top * step) / 5;
    line("grid", tick, 0, tick, top);
    line("grid", 0, tick, top, tick);
    node.append(
      svg("text", { x: x(tick), y: y(0) + 18 }, tick),
      svg("text", { x: x(0) - 16, y: y(tick) + 4 }, tick),
    );
  }
  return {
    diagonal: () => line("ideal", 0, 0, top, top),
    path: (points, stroke) =>
      node.append(svg("polyline", { stroke, points: points.map(([a, b]) => [x(a), y(b)]) })),
    dot: (a, b, paint, hint, opacity = 1) => {
      const mark = { cx: x(a), cy: y(b), r: 4, fill: paint, opacity };
      node.append(svg("circle", mark, svg("title", {}, hint)));
    },
  };
}

const scoresOf = (classId) =>
  classId === ALL ? data.scores : (perClass.get(data.classes[classId]) ?? {});

function showVerdicts({ stop }) {
  const item = (text, classId) => html("li", {}, html("b", {}, `${data.classes[classId]}: `), text);
  byId("verdicts").replaceChildren(...stop.verdicts.map(item));
}

function showOption({ stopNumber, chosen }) {
  const forAll = `--confidence ${data.slider[stopNumber - 1]}`;
  const option = stopNumber ? (data.classOptions[chosen]?.[stopNumber - 1] ?? forAll) : data.option;
  const subject = chosen === ALL ? "these counts" : `these counts of ${data.classes[chosen]}`;
  byId("option").replaceChildren(
    `For ${subject}, run `,
    html("code", {}, `houghforest predict MODEL INPUT ${option}`.trim()),
    option ? "" : ", which uses the model's own thresholds.",
  );
}

function showHeadline({ stop, chosen }) {
  const row = stop.rows[chosen];
  const card = (title, value) => html("div", {}, html("strong", {}, value), title);
  byId("headline").replaceChildren(
    card("count error", share(row.error)),
    card(`found; ${whole(row.labelled)} are labelled`, whole(row.found)),
    card("false alarms", whole(row.found - row.right)),
    card("missed", whole(row.labelled - row.right)),
    data.scores.dots ? card("F1", percent(row.f1)) : card("AP50", percent(scoresOf(chosen).ap50)),
  );
}

function showScores({ stop }) {
  const onlyDots = data.scores.dots === data.scores.objects;
  byId("rule").textContent = data.rule;
  byId("about-ap").hidden = onlyDots;
  const fixed = [
    ...(onlyDots ? [] : [["ap50", "AP50"], ["ap", "AP"]]),
    ["mask_ap50", "mask AP50"], ["mask_ap", "mask AP"], ["area_error", "area error"],
  ].filter(([key]) => key in data.scores);
  // The area error is known only at the thresholds that were evaluated.
  const isKnown = (key) => key !== "area_error" || stop === data.stops[0];
  showTable(
    "tally",
    ["class", "threshold", "labelled", "found", "right", "false alarms", "missed"],
    stop.rows.map(({ labelled, found, right }, classId) => [
      classCell(classId),
      stop.thresholds[classId]?.toFixed(2) ?? "",
      ...[labelled, found, right, found - right, labelled - right],
    ]),
  );
  showTable(
    "scores",
    ["class", "count error", "bias", "precision", "recall", "F1", ...fixed.map(([, title]) => title)],
    stop.rows.map((row, classId) => [
      classCell(classId),
      ...[percent(row.error), signed(row.bias), ...[row.precision, row.recall, row.f1].map((x) => percent(x))],
      ...fixed.map(([key]) => percent(isKnown(key) ? scoresOf(classId)[key] : undefined)),
    ]),
  );
}

function showCurves({ stop, shows }) {
  const plot = chart("curves", 1, "recall", "precision");
  data.classes.forEach((name, classId) => {
    if (!shows(classId) || !curves.has(name)) return;
    const { recall, precision, found } = stop.rows[classId];
    plot.path(curves.get(name).map((value, i) => [i / 100, value]), colour(classId));
    if (found) plot.dot(recall, precision, colour(classId), name);
  });
}

function showCounts({ stopNumber, shows }) {
  const points = data.points
    .map(([image, classId, labelled, ...found]) => (
      { file: marked(data.files[image]), classId, labelled, found: found[stopNumber] }
    ))
    .filter(({ classId, labelled, found }) => shows(classId) && labelled + found > 0);
  const most = points.reduce((top, point) => Math.max(top, point.labelled, point.found), 5);
  const unit = 5 * 10 ** Math.floor(Math.log10(most / 5));
  const plot = chart("counts", unit * Math.ceil(most / unit), "labelled", "found");
  plot.diagonal();
  for (const { file, classId, labelled, found } of points) {
    const hint = `${file}\n${data.classes[classId]}: ${found} found, ${labelled} labelled`;
    plot.dot(labelled, found, colour(classId), hint, 0.45);
  }
}

function showMiscounts({ stop, chosen }) {
  const { worst, miscounted } = stop.rows[chosen];
  const rows = worst.map(([image, ...counts]) => [marked(data.files[image]), ...counts]);
  showTable("miscounts", ["image", "labelled", "found", "miscount"], rows);
  byId("miscounts-shown").textContent = miscounted
    ? `${worst.length} of ${whole(miscounted)} miscounted images. Each class's miscount adds.`
    : "No image is miscounted.";
}

function showReliability() {
  const bins = data.scores.reliability;
  const plot = chart("reliability", 1, "confidence", "share that is right");
  plot.diagonal();
  plot.path(bins.map((bin) => [bin.confidence, bin.correct]), "var(--accent)");
  for (const { confidence, correct, detections } of bins) {
    plot.dot(confidence, correct, "var(--accent)", `${detections} detections`);
  }
}

function showConfusion({ stop }) {
  const rows = stop.confusion.map((counts, truth) => {
    const total = counts.reduce((sum, count) => sum + count, 0) || 1;
    const cells = counts.map((count, said) => {
      const paint = said === truth ? "var(--label)" : "var(--detection)";
      const tint = (truth === ALL ? count / (stop.rows[said].found || 1) : count / total) * 50;
      const style = `background: color-mix(in srgb, ${paint} ${tint}%, transparent)`;
      return html("td", { style }, count || "");
    });
    return [truth === ALL ? "no label" : classCell(truth), ...cells];
  });
  showTable("confusion", ["", ...data.classes, "nothing"], rows);
}

function tile({ kind, name, confidence, file, at, reason, boxes, jpeg }) {
  const roles = kind === "miss" ? ["label", "detection"] : ["detection", "label"];
  const frames = boxes.map(([x, y, right, bottom], i) =>
    svg("rect", { class: roles[i], x, y, width: right - x, height: bottom - y }));
  const photo = svg("image", { href: `data:image/jpeg;base64,${jpeg}`, width: 1, height: 1 });
  return html(
    "figure",
    {},
    svg("svg", { viewBox: "0 0 1 1", role: "img", "aria-label": `${kind}: ${name}` }, photo, ...frames),
    html(
      "figcaption",
      {},
      html("b", {}, confidence ? `${name} ${confidence.toFixed(2)}` : name),
      html("span", {}, reason),
      html("small", { class: "file" }, marked(file)),
      html("small", { class: "place" }, `x ${at[0]}, y ${at[1]}`),
    ),
  );
}

function showGallery(id, kind, { stop, shows, chosen }) {
  const mistakes = data.mistakes.filter((mistake) => {
    const classId = data.classes.indexOf(mistake.name);
    const counted = mistake.confidence > 0 && mistake.confidence >= stop.thresholds[classId];
    return mistake.kind === kind && shows(classId) && counted !== (kind === "miss");
  });
  const { labelled, found, right } = stop.rows[chosen];
  const all = (kind === "miss" ? labelled : found) - right;
  const shown = expanded.has(id) || printing ? mistakes : mistakes.slice(0, FIRST_TILES);
  byId(id).replaceChildren(...shown.map(tile));
  byId(`${id}-shown`).textContent = all ? `${shown.length} of ${whole(all)}` : "None.";
  const more = byId(`${id}-more`);
  more.hidden = mistakes.length <= FIRST_TILES;
  more.textContent = expanded.has(id) ? "Show fewer" : `Show ${mistakes.length - FIRST_TILES} more`;
  more.ariaExpanded = expanded.has(id);
  more.onclick = () => (expanded.delete(id) || expanded.add(id)) && show();
}

function show() {
  const position = Number(byId("slider").value);
  const stopNumber = byId("learned").checked ? 0 : position + 1;
  const chosen = Number(byId("class").value);
  const shows = (classId) => chosen === ALL || chosen === classId;
  const view = { stopNumber, stop: data.stops[stopNumber], chosen, shows };
  byId("slider").ariaValueText = data.slider[position].toFixed(2);
  byId("confidence").value = stopNumber ? data.slider[position].toFixed(2) : "per class";
  for (const part of [showVerdicts, showOption, showHeadline, showScores]) part(view);
  for (const part of [showCurves, showCounts, showConfusion, showMiscounts]) part(view);
  showGallery("misses", "miss", view);
  showGallery("false-alarms", "false alarm", view);
}

function unfamiliarWarning() {
  const { images, unfamiliar: names } = data.scores;
  const more = names.length > NAMED_IMAGES ? ` and ${whole(names.length - NAMED_IMAGES)} more` : "";
  const share = `${whole(names.length)} of ${whole(images)} ${names.length > 1 ? "are" : "is"}`;
  return `Unfamiliar images: ${share} ${data.unlike}: ${names.slice(0, NAMED_IMAGES).join(", ")}${more}`;
}

function start() {
  const { images } = data.scores;
  document.title = byId("title").textContent = data.title;
  byId("subtitle").textContent =
    `How far the counts can be trusted, from ${whole(images)} labelled image${images > 1 ? "s" : ""}.`;
  byId("warnings").append(...data.warnings.map((text) => html("li", {}, `Warning: ${text}`)));
  if (unfamiliar.size) byId("warnings").append(html("li", {}, unfamiliarWarning()));
  if (data.points.length < data.allPoints) {
    byId("points-shown").textContent = `${whole(data.points.length)} of ${whole(data.allPoints)}.`;
  }
  byId("class").append(
    html("option", { value: ALL }, "all"),
    ...data.classes.map((name, value) => html("option", { value }, name)),
  );
  byId("confusion").classList.toggle("many", ALL > 5);
  byId("slider").max = data.slider.length - 1;
  byId("slider").value = data.slider.indexOf(0.5);
  byId("slider").oninput = () => (byId("learned").checked = false);
  byId("controls").oninput = show;
  window.onbeforeprint = window.onafterprint = ({ type }) => {
    printing = type === "beforeprint";
    show();
  };
  showReliability();
  show();
}

start();
