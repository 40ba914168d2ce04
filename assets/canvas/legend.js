// The legend under the canvas: what each colour in use means.

import { make, query } from "../lib/dom.js";

/** @param {Scene[]} scenes */
export function showLegend(...scenes) {
  const colours = new Map(scenes.flatMap((scene) => scene.legend));
  query("#legend").replaceChildren(...[...colours].map(entry));
}

/** @param {[string, string]} legendEntry */
function entry([meaning, colour]) {
  const made = make("span", {}, meaning);
  made.style.setProperty("--swatch", `var(--${colour}, var(--grey))`);
  return made;
}
