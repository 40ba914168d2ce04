// The keyboard. app/panels/dialogs.py lists these keys in the help sheet.

import { fit, zoom } from "./camera.js";
import { isUpToDate, whenStill } from "./canvas.js";
import { commands } from "./commands.js";
import { selectChange, selectNeighbour, toggleSelected } from "./picking.js";
import { moveRewrite, moveStep, pause, togglePlay } from "./stepping.js";

const MOVES = {
  ArrowLeft: () => moveStep(-1),
  ArrowRight: () => moveStep(1),
  Home: () => moveStep(-Infinity),
  End: () => moveStep(Infinity),
  ",": () => moveRewrite(-1),
  ".": () => moveRewrite(1),
};

const OTHERS = {
  p: togglePlay,
  o: commands.chooseFile,
  "/": () => document.getElementById("search")?.focus(),
  "?": () => commands.showDialog("help-dialog"),
};

// These need a graph on the canvas, and yield to a menu or a button that has the focus.
const ON_CANVAS = {
  ArrowUp: () => selectNeighbour(-1),
  ArrowDown: () => selectNeighbour(1),
  Enter: toggleSelected,
  Escape: commands.deselect,
  n: () => selectChange(1),
  b: () => selectChange(-1),
  "+": () => zoom(1.25),
  "=": () => zoom(1.25),
  "-": () => zoom(0.8),
  0: () => zoom(1 / window.cy.zoom()),
  f: fit,
};

export function listenToKeys() {
  addEventListener("keydown", onKey, { capture: true });
}

function onKey(event) {
  const inside = (selector) => event.target.closest?.(selector);
  const isTyping = inside("input:not([type=file], [type=checkbox]), textarea, [role=dialog]");
  if (isTyping || event.ctrlKey || event.metaKey || event.altKey) return;
  const key = event.key.length === 1 ? event.key.toLowerCase() : event.key;
  const isTaken =
    inside("[role=menu], [aria-expanded=true], .search") || (key === "Enter" && inside("button, summary"));
  const action = MOVES[key] ?? OTHERS[key] ?? (document.body.dataset.step && !isTaken && ON_CANVAS[key]);
  if (!action) return;
  if (key in MOVES) pause();
  event.preventDefault();
  if (key in ON_CANVAS && !isUpToDate()) whenStill(action);
  else action();
}
