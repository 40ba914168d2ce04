// The legend under the canvas: what each colour in use means.

import { make } from "./dom.js";

export function showLegend(...scenes) {
  const colours = new Map(scenes.flatMap((scene) => scene.legend));
  document.getElementById("legend").replaceChildren(...[...colours].map(entry));
}

function entry([meaning, colour]) {
  const made = make("span", {}, meaning);
  made.style.setProperty("--swatch", `var(--${colour}, var(--grey))`);
  return made;
}
