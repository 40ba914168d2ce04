// Saves the graph as it is drawn, all of it, as SVG or PNG.

import { currentScene, drawnView, whenIdle } from "../canvas/canvas.js";
import { toSvg } from "../canvas/svg.js";
import { defined } from "../lib/assert.js";
import { saveAs } from "../lib/files.js";
import { hideToast, showToast } from "../lib/toast.js";
import { fileName } from "../state/models.js";
import { status } from "../state/status.js";

// Browsers refuse a larger canvas.
const LONGEST_SIDE = 32_000;
const MOST_PIXELS = 100e6;
const SHARPNESS = 2;

/** @param {"svg" | "png"} format */
export function savePicture(format) {
  whenIdle(() => save(format));
}

/** @param {"svg" | "png"} format */
async function save(format) {
  const [scene, drawn] = [currentScene(), drawnView()];
  if (!scene || !drawn) return showToast("There is no graph on the canvas yet.", "error");
  const { step, rewrite, since } = drawn;
  const name = fileName(`${step}${rewrite ? `.${rewrite}` : ""}.${format}`);
  const title = [
    `${status.name} after ${step}`,
    rewrite && `rewrite ${rewrite}`,
    since && `compared with ${since}`,
  ];
  const svg = new Blob([toSvg(scene, title.filter(Boolean).join(", "))], { type: "image/svg+xml" });
  if (format === "svg") return saveAs(name, svg);
  showToast(`Drawing ${name}…`, "working");
  const { png, scale } = await rasterised(svg).catch(() => ({ png: null, scale: 0 }));
  if (!png)
    return showToast(
      "The browser cannot draw so large a PNG. Close some groups, or save it as SVG.",
      "error",
    );
  saveAs(name, png);
  if (scale >= 1) hideToast();
  else showToast(`The PNG had to shrink to ${Math.round(100 * scale)}%. An SVG keeps all detail.`, "error");
}

/** @param {Blob} svg */
async function rasterised(svg) {
  const image = Object.assign(new Image(), { src: URL.createObjectURL(svg) });
  await image.decode().finally(() => URL.revokeObjectURL(image.src));
  const { width, height } = image;
  const scale = Math.min(
    SHARPNESS,
    LONGEST_SIDE / Math.max(width, height),
    Math.sqrt(MOST_PIXELS / (width * height)),
  );
  const canvas = new OffscreenCanvas(Math.ceil(scale * width), Math.ceil(scale * height));
  defined(canvas.getContext("2d")).drawImage(image, 0, 0, canvas.width, canvas.height);
  return { png: await canvas.convertToBlob(), scale };
}
