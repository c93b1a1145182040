/** The server, and what it last said of itself. */

import { tell, untell } from "./dom.js";

const GONE =
  "houghforest does not answer. If it was stopped, start it again and open the new address.";

/** A GET, or with a body a POST. @param {string} path @param {unknown} [body] */
export async function request(path, body) {
  const post = {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify(body),
  };
  const response = await fetch(`api/${path}`, body === undefined ? {} : post).catch(() => null);
  if (!response || response.status === 403) throw new Error(GONE);
  if (response.ok) return response;
  const { detail } = await response.json().catch(() => ({}));
  throw new Error(
    typeof detail === "string" ? detail : "houghforest failed; its terminal says why.",
  );
}

/** @param {string} path @param {unknown} [body] */
export const call = async (path, body) => (await request(path, body)).json();

/** @param {number} image @param {Box} window @param {number} side @param {number[] | null} [levels] */
export function pictureAddress(image, window, side, levels) {
  const query = [...window.map((edge) => `window=${edge}`), `side=${side}`];
  if (levels) query.push(`low=${levels[0]}`, `high=${levels[1]}`);
  return `api/images/${image}/picture?${query.join("&").replaceAll("+", "%2B")}`;
}

addEventListener("unhandledrejection", (event) => {
  event.preventDefault();
  tell(event.reason.message);
});

/** @type {[Project, Status]} */
const [project, first] = await Promise.all([call("project"), call("status")]);

export { project };
export let status = first;

/** Fetches the status, and sends the event `status`. */
export async function refresh() {
  status = await call("status");
  untell(GONE);
  for (const notice of status.notices) tell(notice, "notice");
  dispatchEvent(new Event("status"));
}

export const classNames = () => status.classes.map(([name]) => name);

/** @param {string} name */
export function colourOf(name) {
  const position = classNames().indexOf(name.trim());
  return project.palette[
    (position < 0 ? status.classes.length : position) % project.palette.length
  ];
}
