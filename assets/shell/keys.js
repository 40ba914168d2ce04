// The keyboard: the keys of the shell and the canvas, and when a key belongs to a control instead.

import { camera, fit, zoom } from "../canvas/camera.js";
import { whenDrawn } from "../canvas/canvas.js";
import { selectNeighbour, toggleSelected } from "../canvas/picking.js";
import { closest } from "../lib/dom.js";
import { addKeys, commands, keys, onStart } from "../state/hooks.js";
import { update, view } from "../state/view.js";
import { listKeys } from "./help.js";
import { isKeyboardMode, setKeyboardMode } from "./keyboard_mode.js";
import { startSearch } from "./search.js";
import { togglePlay } from "./stepping.js";

// Keys that an element needs for itself while it has the focus.
const ARROWS = ["ArrowLeft", "ArrowRight", "ArrowUp", "ArrowDown", "Home", "End"];
const PANEL_KEYS = [...ARROWS, "Enter", "Escape"];
const OWN_KEYS = { "button, summary, a": ["Enter"], "[role=menu]": ARROWS, "#drawer-handle": PANEL_KEYS };
const TEXT_FIELDS =
  "input:not([type=file], [type=checkbox]), textarea, select, [contenteditable=true], [role=dialog]";

const stepping = { group: "Stepping" };
const graph = { group: "Graph", onCanvas: true };
/** @param {string} command @param {unknown} [argument] */
const runs = (command, argument) => () => commands[command](argument);

addKeys(
  { ArrowLeft: runs("moveStep", -1), ArrowRight: runs("moveStep", 1) },
  "Previous and next step",
  stepping,
);
addKeys({ ",": runs("moveRewrite", -1), ".": runs("moveRewrite", 1) }, "Previous and next rewrite", stepping);
addKeys(
  { Home: runs("moveStep", -Infinity), End: runs("moveStep", Infinity) },
  "First and last step",
  stepping,
);
addKeys({ p: () => togglePlay() }, "Play or pause", stepping);
addKeys({ n: () => commands.selectChange(1), b: () => commands.selectChange(-1) }, "Next change, and back", {
  ...graph,
  ...stepping,
});
addKeys(
  { ArrowUp: () => selectNeighbour(-1), ArrowDown: () => selectNeighbour(1) },
  "Select the node before or after",
  graph,
);
addKeys({ Enter: () => toggleSelected() }, "Open or close what is selected", graph);
addKeys({ e: () => commands.enter() }, "Enter the selected group or body", graph);
addKeys({ u: () => commands.leave(), Backspace: () => commands.leave() }, "Up one level", graph);
addKeys(
  { a: () => commands.openAll(), c: () => commands.closeAll() },
  "Open all groups, and close them",
  graph,
);
addKeys({ x: () => commands.toggleFocus() }, "Focus on the selected node", graph);
addKeys(
  { "[": () => commands.widenFocus(-1), "]": () => commands.widenFocus(1) },
  "Narrow and widen the focus",
  graph,
);
addKeys({ v: nextColouring }, "Next colouring", { group: "Graph" });
addKeys({ Escape: () => commands.deselect() }, "Deselect", graph);
addKeys({ "+": () => zoom(1.25), "-": () => zoom(0.8) }, "Zoom in and out", graph);
addKeys({ "=": () => zoom(1.25) }, "", graph);
addKeys({ 0: () => zoom(1 / camera.pose().zoom), f: () => fit() }, "Zoom to 100%, and to fit", graph);
addKeys({ "/": startSearch }, "Search");
addKeys({ o: () => commands.chooseFile() }, "Open a model");
addKeys({ "?": () => commands.showDialog("help-dialog") }, "This help");

onStart(listKeys);

export function listenToKeys() {
  addEventListener("keydown", onKey, { capture: true });
  addEventListener("pointerdown", () => setKeyboardMode(false), { capture: true });
}

/** That by error runs the model, so only the menu leads to it. */
function nextColouring() {
  const names = ["family", "change", "dtype", "format", "unit", "device", "time", "memory"];
  update({ colour: names[(names.indexOf(view.colour) + 1) % names.length] });
}

/** @param {KeyboardEvent} event */
function onKey(event) {
  if (event.key === "Tab") setKeyboardMode(true);
  if (event.ctrlKey || event.metaKey || event.altKey || belongsToControl(event)) return;
  const binding = keys.get(event.key.length === 1 ? event.key.toLowerCase() : event.key);
  if (!binding) return;
  const { action, onCanvas } = binding;
  if (onCanvas && closest(event, "[role=menu], [aria-expanded=true], .search")) return;
  event.preventDefault();
  if (onCanvas) whenDrawn(action);
  else action();
}

/** @param {KeyboardEvent} event */
function belongsToControl(event) {
  if (closest(event, TEXT_FIELDS)) return true;
  if (isKeyboardMode && PANEL_KEYS.includes(event.key) && closest(event, "[role=tab], #tab-body"))
    return true;
  return Object.entries(OWN_KEYS).some(
    ([selector, own]) => own.includes(event.key) && closest(event, selector),
  );
}
