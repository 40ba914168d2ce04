// The explorer's pictures. A channel has one colour everywhere, padding is grey, the chosen element has a
// frame, and the other channels at its position, which a walk over channels visits, are in full colour.

import { defined } from "../../lib/assert.js";
import { contextOf } from "../../lib/dom.js";
import { themeValue } from "../../lib/theme.js";

const HUES = ["blue", "rust", "green", "purple", "ochre", "teal", "rose", "olive"];
const FAINT = 0.3;
const LARGEST = 22; // pixels a cell
const STRIP_PX = 40; // the height that a format's memory tries to fit in
const PLANE_GAP = 8;
const LABEL_PX = 14;

/** @typedef {{x: number, y: number, index?: number[], address?: number}} Cell Padding has no index. */
/** @typedef {(element: number[]) => void} OnPick */

/**
 * One plane of H×W for each image and channel.
 * @param {HTMLCanvasElement} canvas
 * @param {TensorLayouts} tensor
 * @param {OnPick} pick
 */
export function drawTensor(canvas, { shape, element, isSmall }, pick) {
  const [images, channels, height, width] = shape;
  const room = defined(canvas.parentElement).clientWidth - 16;
  if (!isSmall || width * 2 > room)
    return drawNote(canvas, room, [
      "Too large to draw each element.",
      "Type one above; the marks",
      "show a walk over its channels.",
    ]);
  const planes = images * channels;
  /** @param {number} size */
  const acrossAt = (size) =>
    Math.max(1, Math.floor((room + PLANE_GAP) / Math.max(width * size + PLANE_GAP, 36)));
  /** @param {number} size */
  const heightAt = (size) => Math.ceil(planes / acrossAt(size)) * (height * size + LABEL_PX + 4);
  let size = Math.min(LARGEST, Math.floor(room / width));
  while (size > 6 && heightAt(size) > defined(canvas.parentElement).clientHeight - 12) size--;
  const pen = prepare(canvas, room, heightAt(size));
  const cells = [];
  for (let plane = 0; plane < planes; plane++) {
    const left = (plane % acrossAt(size)) * Math.max(width * size + PLANE_GAP, 36);
    const top = Math.floor(plane / acrossAt(size)) * (height * size + LABEL_PX + 4) + LABEL_PX;
    pen.fillStyle = themeValue("muted");
    pen.fillText(
      `${images > 1 ? `n${Math.floor(plane / channels)} ` : ""}c${plane % channels}`,
      left,
      top - 4,
    );
    for (let at = 0; at < height * width; at++) {
      const place = { x: left + (at % width) * size, y: top + Math.floor(at / width) * size };
      cells.push({ ...place, index: indexOf(plane * height * width + at, shape) });
    }
  }
  drawCells(canvas, pen, cells, size, element, pick);
}

/**
 * Memory runs from left to right, and then down.
 * @param {HTMLCanvasElement} canvas
 * @param {TensorLayouts} tensor
 * @param {FormatLayout} format
 * @param {OnPick} pick
 */
export function drawStrip(canvas, { shape, element }, format, pick) {
  const room = defined(canvas.parentElement).clientWidth;
  if (!format.addresses) return drawRuler(canvas, room, format);
  /** @param {number} size of a cell; a row holds whole blocks of 16 */
  const acrossAt = (size) => Math.floor(room / size / 16) * 16 || Math.floor(room / size) || 1;
  /** @param {number} size */
  const heightAt = (size) => Math.ceil(format.stored / acrossAt(size)) * size;
  let size = LARGEST;
  /** @param {number} size */
  const isOneRow = (size) => format.stored * size <= room;
  while (size > 3 && !isOneRow(size) && (heightAt(size) > STRIP_PX || (size > 10 && isOneRow(10)))) size--;
  if (heightAt(size) > 2 * STRIP_PX) return drawRuler(canvas, room, format);
  const across = isOneRow(size) ? format.stored : acrossAt(size);
  /** @type {Cell[]} */
  const cells = Array.from({ length: format.stored }, (_, address) => ({
    address,
    x: (address % across) * size,
    y: Math.floor(address / across) * size,
  }));
  for (const [number, address] of format.addresses.entries()) cells[address].index = indexOf(number, shape);
  drawCells(
    canvas,
    prepare(canvas, room, Math.ceil(format.stored / across) * size),
    cells,
    size,
    element,
    pick,
  );
}

/**
 * @param {HTMLCanvasElement} canvas
 * @param {CanvasRenderingContext2D} pen
 * @param {Cell[]} cells
 * @param {number} size
 * @param {number[]} element
 * @param {OnPick} pick
 */
function drawCells(canvas, pen, cells, size, element, pick) {
  const [hues, padding] = [HUES.map(themeValue), themeValue("border")];
  const side = size - (size > 3 ? 1 : 0.5);
  /** @param {number[]} index */
  const isOnWalk = (index) => index.every((at, axis) => axis === 1 || at === element[axis]);
  for (const { x, y, index } of cells) {
    pen.globalAlpha = !index || isOnWalk(index) ? 1 : FAINT;
    pen.fillStyle = index ? hues[index[1] % hues.length] : padding;
    pen.fillRect(x, y, side, side);
  }
  const chosen = defined(cells.find(({ index }) => String(index) === String(element)));
  Object.assign(pen, { globalAlpha: 1, strokeStyle: themeValue("text"), lineWidth: size > 8 ? 2 : 1.5 });
  pen.strokeRect(chosen.x + 0.5, chosen.y + 0.5, side - 1, side - 1);
  /** @param {MouseEvent} event */
  const under = ({ offsetX, offsetY }) =>
    cells.find(({ x, y }) => offsetX >= x && offsetX < x + size && offsetY >= y && offsetY < y + size);
  canvas.onclick = (event) => {
    const index = under(event)?.index;
    if (index) pick(index);
  };
  canvas.onmousemove = (event) => {
    const cell = under(event);
    const what = cell?.index ? `element ${cell.index.join(", ")}` : "padding";
    canvas.title = !cell ? "" : "address" in cell ? `Address ${cell.address}: ${what}` : what;
    canvas.style.cursor = cell?.index ? "pointer" : "";
  };
}

/**
 * A large tensor's memory as one bar, with the span of the walk on it.
 * @param {HTMLCanvasElement} canvas
 * @param {number} room
 * @param {FormatLayout} format
 */
function drawRuler(canvas, room, { stored, walk, address }) {
  const pen = prepare(canvas, room, LARGEST);
  /** @param {number} at */
  const place = (at) => (at / stored) * (room - 2);
  /**
   * @param {string} name
   * @param {number} alpha
   * @param {number} x
   * @param {number} width
   * @param {number} [inset]
   */
  const fill = (name, alpha, x, width, inset = 3) => {
    Object.assign(pen, { fillStyle: themeValue(name), globalAlpha: alpha });
    pen.fillRect(x, inset, width, LARGEST - 2 * inset);
  };
  fill("raised", 1, 0, room);
  fill("blue", FAINT, place(Math.min(...walk)), place(Math.max(...walk) - Math.min(...walk)));
  for (const at of walk) fill("blue", 1, place(at), 2);
  fill("text", 1, place(address), 2, 0);
}

/** @param {HTMLCanvasElement} canvas @param {number} room @param {string[]} lines */
function drawNote(canvas, room, lines) {
  const pen = prepare(canvas, room, 16 * lines.length + 4);
  pen.fillStyle = themeValue("muted");
  for (const [index, line] of lines.entries()) pen.fillText(line, 0, 14 + 16 * index);
}

/** @param {HTMLCanvasElement} canvas @param {number} width @param {number} height */
function prepare(canvas, width, height) {
  Object.assign(canvas, { width: width * devicePixelRatio, height: height * devicePixelRatio });
  Object.assign(canvas, { onclick: null, onmousemove: null, title: "" });
  Object.assign(canvas.style, { width: `${width}px`, height: `${height}px` });
  const pen = contextOf(canvas);
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.font = `11px ${themeValue("font")}`;
  return pen;
}

/** @param {number} number @param {number[]} shape */
function indexOf(number, shape) {
  const strides = shape.map((_, axis) => shape.slice(axis + 1).reduce((a, b) => a * b, 1));
  return strides.map((stride, axis) => Math.floor(number / stride) % shape[axis]);
}
