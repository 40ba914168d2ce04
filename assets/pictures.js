// Saves the graph as it is drawn, all of it, as SVG or PNG.

import { hush, tell } from "./api.js";
import { currentScene, whenStill } from "./canvas.js";
import { fileName, saveAs } from "./models.js";
import { toSvg } from "./svg.js";
import { status } from "./view.js";

// Browsers refuse a larger canvas.
const LONGEST_SIDE = 32_000;
const MOST_PIXELS = 100e6;
const SHARPNESS = 2;

export function savePicture(format) {
  whenStill(() => save(format));
}

async function save(format) {
  const { step, rewrite } = document.body.dataset;
  if (!step) return tell("There is no graph on the canvas yet.", "error");
  const name = fileName(`${step}${Number(rewrite) ? `.${rewrite}` : ""}.${format}`);
  const svg = new Blob([toSvg(currentScene(), { title: `${status.name} after ${step}` })], {
    type: "image/svg+xml",
  });
  if (format === "svg") return saveAs(name, svg);
  tell(`Drawing ${name}…`, "working");
  const { png, scale } = await rasterised(svg).catch(() => ({}));
  if (!png)
    return tell("The browser cannot draw so large a PNG. Close some groups, or save it as SVG.", "error");
  saveAs(name, png);
  if (scale >= 1) hush();
  else tell(`The PNG had to shrink to ${Math.round(100 * scale)}%. An SVG keeps all detail.`, "error");
}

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
  canvas.getContext("2d").drawImage(image, 0, 0, canvas.width, canvas.height);
  return { png: await canvas.convertToBlob(), scale };
}
