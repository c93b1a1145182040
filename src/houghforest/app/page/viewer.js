/** An image on a canvas, zoomed and panned. Only the tiles on the screen are fetched. */

import { pictureAddress } from "./api.js";
import { middle } from "./shapes.js";

const TILE = 1024;
const KEPT_TILES = 60;
const MOST_ZOOM = 40;
const MARGIN = 10;

export class Viewer {
  image = -1;
  size = [0, 0];
  /** Screen pixels for each of the image's. */
  zoom = 1;
  /** The point of the image in the canvas's top left corner. */
  corner = [0, 0];
  /** The values shown as black and white; by default the image's own. @type {number[] | null} */
  levels = null;
  /** @type {Map<string, HTMLImageElement>} */
  #tiles = new Map();
  /** What was last drawn in each place, which stands in while other levels load. @type {Map<string, HTMLImageElement>} */
  #drawn = new Map();
  #fitted = true;
  #frame = 0;

  /** @param {HTMLCanvasElement} canvas
   * @param {(context: CanvasRenderingContext2D) => void} paint Draws on top, in the image's pixels.
   * @param {() => void} moved */
  constructor(canvas, paint, moved) {
    this.canvas = canvas;
    this.paint = paint;
    this.moved = moved;
    new ResizeObserver(() => (this.#fitted ? this.fit() : this.redraw())).observe(canvas);
  }

  /** @param {number} image @param {number[]} size */
  show(image, size) {
    this.image = image;
    this.size = size;
    this.#drawn.clear();
    this.fit();
  }

  get screen() {
    return [this.canvas.clientWidth, this.canvas.clientHeight];
  }

  /** The box of the image that is on the screen. */
  get view() {
    return [...this.corner, ...this.toImage(this.screen)];
  }

  /** @param {Point} point */
  toImage(point) {
    return point.map((value, i) => this.corner[i] + value / this.zoom);
  }

  /** @param {Point} point */
  clamped(point) {
    return point.map((value, i) => Math.min(Math.max(value, 0), this.size[i % 2]));
  }

  fit() {
    this.centre(middle([0, 0, ...this.size]), this.#fittingZoom());
    this.#fitted = true;
  }

  /** @param {Point} point @param {number} zoom */
  centre(point, zoom = this.zoom) {
    this.zoom = zoom;
    this.corner = this.clamped(point).map((value, i) => value - this.screen[i] / zoom / 2);
    this.#fitted = false;
    this.redraw();
    this.moved();
  }

  /** @param {Point} shift In the image's pixels. */
  pan(shift) {
    this.centre(middle(this.view).map((value, i) => value + shift[i]));
  }

  /** @param {number} factor @param {Point} fixed The point that stays in its place. */
  zoomBy(factor, fixed = middle(this.view)) {
    const zoom = Math.max(Math.min(this.zoom * factor, MOST_ZOOM), this.#fittingZoom() / 2);
    const centre = middle(this.view).map(
      (value, i) => fixed[i] + ((value - fixed[i]) * this.zoom) / zoom,
    );
    this.centre(centre, zoom);
  }

  redraw() {
    this.#frame ||= requestAnimationFrame(() => {
      this.#frame = 0;
      this.#draw();
    });
  }

  #fittingZoom() {
    const zooms = this.size.map(
      (side, i) => Math.max(this.screen[i] - 2 * MARGIN, 1) / (side || 1),
    );
    return Math.min(...zooms, MOST_ZOOM);
  }

  #draw() {
    const { canvas, size, view } = this;
    [canvas.width, canvas.height] = this.screen.map((side) => side * devicePixelRatio);
    const context = canvas.getContext("2d");
    if (!context || !size[0]) return;
    const scale = this.zoom * devicePixelRatio;
    context.setTransform(scale, 0, 0, scale, -scale * view[0], -scale * view[1]);
    context.imageSmoothingEnabled = this.zoom < 6;
    const coarsest = Math.max(Math.ceil(Math.log2(Math.max(...size) / TILE)), 0);
    const wanted = Math.min(Math.max(Math.floor(-Math.log2(scale)), 0), coarsest);
    for (const level of new Set([coarsest, wanted])) {
      const span = TILE * 2 ** level;
      const [left, top, right, bottom] = this.clamped(view);
      for (let y = top - (top % span); y < bottom; y += span) {
        for (let x = left - (left % span); x < right; x += span) {
          const window = this.clamped([x, y, x + span, y + span]).map(Math.round);
          const [width, height] = [window[2] - window[0], window[3] - window[1]];
          const tile = this.#tile(window, Math.ceil(Math.max(width, height) / 2 ** level));
          if (tile) context.drawImage(tile, x, y, width, height);
        }
      }
    }
    this.paint(context);
  }

  /** @param {Box} window @param {number} side */
  #tile(window, side) {
    const address = pictureAddress(this.image, window, side, this.levels);
    const tile =
      this.#tiles.get(address) ??
      Object.assign(new Image(), { src: address, onload: () => this.redraw() });
    const place = `${window} ${side}`;
    remember(this.#tiles, address, tile);
    if (tile.complete && tile.naturalWidth) remember(this.#drawn, place, tile);
    return this.#drawn.get(place);
  }
}

/** @param {Map<string, HTMLImageElement>} tiles @param {string} key @param {HTMLImageElement} tile */
function remember(tiles, key, tile) {
  tiles.delete(key);
  tiles.set(key, tile);
  if (tiles.size > KEPT_TILES) tiles.delete([...tiles.keys()][0]);
}
