// The keyboard, and the list of keys in the help sheet.

import { fit, zoom } from "./camera.js";
import { isUpToDate, whenStill } from "./canvas.js";
import { addKeys, commands, keyHelp, keys, onStart } from "./hooks.js";
import { setProps } from "./panels.js";
import { selectNeighbour, toggleSelected } from "./picking.js";
import { moveRewrite, moveStep, pause, togglePlay } from "./stepping.js";
import { update, view } from "./view.js";

const SIGNS = {
  ArrowLeft: "←",
  ArrowRight: "→",
  ArrowUp: "↑",
  ArrowDown: "↓",
  Escape: "Esc",
  Backspace: "⌫",
  "-": "−",
};
const GROUPS = ["Stepping", "Graph", "Panels", "Others"];

// Keys that an element needs for itself while it has the focus.
const ARROWS = ["ArrowLeft", "ArrowRight", "ArrowUp", "ArrowDown", "Home", "End"];
const OWN_KEYS = {
  "button, summary, a": ["Enter"],
  "[role=menu]": ARROWS,
  ".by-keyboard [role=tab], .by-keyboard #tab-body, #drawer-handle": [...ARROWS, "Enter", "Escape"],
};

const stepping = { group: "Stepping" };
const graph = { group: "Graph", onCanvas: true };
const byHand = (move, by) => () => {
  pause();
  move(by);
};

addKeys(
  { ArrowLeft: byHand(moveStep, -1), ArrowRight: byHand(moveStep, 1) },
  "Previous and next step",
  stepping,
);
addKeys({ ",": byHand(moveRewrite, -1), ".": byHand(moveRewrite, 1) }, "Previous and next rewrite", stepping);
addKeys(
  { Home: byHand(moveStep, -Infinity), End: byHand(moveStep, Infinity) },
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
addKeys({ 0: () => zoom(1 / window.cy.zoom()), f: () => fit() }, "Zoom to 100%, and to fit", graph);
addKeys({ "/": () => document.getElementById("search")?.focus() }, "Search");
addKeys({ o: () => commands.chooseFile() }, "Open a model");
addKeys({ "?": () => commands.showDialog("help-dialog") }, "This help");

onStart(() => setProps("help-keys", { children: GROUPS.map(helpOn) }));

export function listenToKeys() {
  addEventListener("keydown", onKey, { capture: true });
  // A click leaves the focus on a tab or a cell, but the arrows should go on stepping.
  addEventListener("pointerdown", () => document.body.classList.remove("by-keyboard"), { capture: true });
}

// That by error runs the model, so only the menu leads to it.
function nextColouring() {
  const names = ["family", "change", "dtype", "format", "unit", "device", "time", "memory"];
  update({ colour: names[(names.indexOf(view.colour) + 1) % names.length] });
}

function onKey(event) {
  const inside = (selector) => event.target.closest?.(selector);
  if (event.key === "Tab") document.body.classList.add("by-keyboard");
  const isTyping = inside(
    "input:not([type=file], [type=checkbox]), textarea, select, [contenteditable=true], [role=dialog]",
  );
  if (isTyping || event.ctrlKey || event.metaKey || event.altKey) return;
  const key = event.key.length === 1 ? event.key.toLowerCase() : event.key;
  const { action, onCanvas } = keys.get(key) ?? {};
  if (!action || Object.entries(OWN_KEYS).some(([selector, own]) => own.includes(key) && inside(selector)))
    return;
  if (onCanvas && (!document.body.dataset.step || inside("[role=menu], [aria-expanded=true], .search")))
    return;
  event.preventDefault();
  if (onCanvas && !isUpToDate()) whenStill(() => action());
  else action();
}

function helpOn(group) {
  const element = (type, children, props) => ({
    namespace: "dash_html_components",
    type,
    props: { children, ...props },
  });
  const sign = (name) => element("Kbd", SIGNS[name] ?? (name.length === 1 ? name.toUpperCase() : name));
  const rows = keyHelp
    .filter((each) => (GROUPS.includes(each.group) ? each.group : "Others") === group)
    .flatMap(({ names, help }) => [element("Dt", names.map(sign)), element("Dd", help)]);
  return element("Section", [element("H3", group), element("Dl", rows, { className: "facts" })]);
}
