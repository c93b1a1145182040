/** Making elements. Text only ever becomes a text node, so no name is read as markup. */

/** @param {string} id */
export const $ = (id) => /** @type {HTMLInputElement} */ (document.getElementById(id));

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Partial<Omit<HTMLElementTagNameMap[Tag], "style">>} properties
 * @param {(Node | string)[]} children
 */
export function el(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

/** @param {string} tag @param {Record<string, string | number>} attributes @param {(Node | string)[]} children */
export function svg(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, `${value}`);
  element.append(...children);
  return element;
}

/** Replaces the children unless they are the same, and keeps the focus in its place.
 * @param {Element} parent @param {Element[]} children */
export function fill(parent, children) {
  const old = [...parent.children];
  if (old.length === children.length && old.every((each, i) => each.isEqualNode(children[i])))
    return;
  const focused = old.findIndex((each) => each.matches(":focus"));
  parent.replaceChildren(...children);
  /** @type {HTMLElement | undefined} */ (children[focused])?.focus();
}

/** @param {string} colour */
export function swatch(colour) {
  const element = el("span", { className: "swatch" });
  element.style.background = colour;
  return element;
}

/** @param {number} count @param {string} noun */
export const plural = (count, noun) =>
  `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

const dismissed = new Set();

/** Shows a message above the page, once. A notice that was dismissed stays away.
 * @param {string} text @param {"error" | "notice"} kind */
export function tell(text, kind = "error") {
  if (
    dismissed.has(text) ||
    [...$("alerts").children].some((x) => x.firstChild?.textContent === text)
  )
    return;
  const onclick = () => {
    if (kind === "notice") dismissed.add(text);
    row.remove();
  };
  const row = el(
    "div",
    { className: kind },
    el("span", { className: "grow" }, text),
    el("button", { onclick }, "Dismiss"),
  );
  $("alerts").append(row);
}

/** @param {string} start Of the messages to take away. */
export function untell(start) {
  for (const row of [...$("alerts").children]) if (row.textContent?.startsWith(start)) row.remove();
}
