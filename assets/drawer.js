// The tabs at the bottom: their height, and their keys.

import { addCommands, addKeys } from "./hooks.js";
import { start, update, view } from "./view.js";

const LEAST = 34; // the tab bar alone
const LEAST_ABOVE = 200;
const KEY_STEP = 40;

addCommands({ toggleWide });
addKeys({ t: () => turnTab(1), y: () => turnTab(-1) }, "Next tab, and back", { group: "Panels" });
addKeys({ r: () => update({ tab: "rule" }) }, "The rule or pass, with its code", { group: "Panels" });
addKeys({ d: toggleDiff }, "Changes as text, or as a table", { group: "Panels" });
addKeys({ g: enterTab }, "Go into the tab; Esc leaves it", { group: "Panels" });
addKeys({ m: toggleDrawer }, "Enlarge or shrink the tabs", { group: "Panels" });
addKeys({ w: toggleWide }, "Give the graph the whole window", { group: "Panels" });

export function listenToDrawer() {
  addEventListener("pointerdown", ({ target, pointerId }) => {
    if (target.id !== "drawer-handle") return;
    target.setPointerCapture(pointerId);
    target.onpointermove = (event) => resize(innerHeight - event.clientY);
    target.onlostpointercapture = () => (target.onpointermove = null);
  });
  addEventListener("keydown", (event) => {
    if (event.defaultPrevented || !event.target.closest?.(".drawer")) return;
    if (event.key === "Escape" && !event.target.closest(".ag-popup")) return event.target.blur();
    if (event.target.id === "drawer-handle") onHandle(event);
    else if (event.target.matches("[role=tab]")) onTab(event);
  });
}

export function toggleDrawer() {
  const isLarge = height() > innerHeight / 2;
  if (isLarge) document.body.style.removeProperty("--drawer-height");
  else resize(innerHeight * 0.62);
}

function toggleWide() {
  document.body.classList.toggle("wide");
}

function toggleDiff() {
  const isShowing = view.tab === "changes" && view.choices.changes === "Text";
  update({ tab: "changes", choices: { changes: isShowing ? "" : "Text" } });
}

function turnTab(by) {
  const names = Object.keys(start.tabs);
  update({ tab: names.at((names.indexOf(view.tab) + by) % names.length) });
}

function enterTab() {
  document.body.classList.add("by-keyboard");
  const places = [
    ".selected-row .ag-cell",
    ".ag-row[row-index='0'] .ag-cell",
    ".ag-cell",
    "button, input, [tabindex]",
  ];
  places
    .map((each) => document.querySelector(`#tab-body :is(${each})`))
    .find(Boolean)
    ?.focus();
}

function onHandle({ key }) {
  const by = { ArrowUp: KEY_STEP, ArrowDown: -KEY_STEP }[key];
  if (by) resize(height() + by);
}

function onTab({ key, target }) {
  const tabs = [...document.querySelectorAll("#tabs [role=tab]")];
  const index = tabs.indexOf(target);
  const wanted = { ArrowLeft: index - 1, ArrowRight: (index + 1) % tabs.length, Home: 0, End: -1 }[key];
  if (wanted === undefined) return;
  tabs.at(wanted).focus();
  tabs.at(wanted).click();
}

function height() {
  return document.querySelector(".drawer").offsetHeight;
}

function resize(height) {
  const allowed = Math.max(LEAST, Math.min(height, innerHeight - LEAST_ABOVE));
  document.body.style.setProperty("--drawer-height", `${(100 * allowed) / innerHeight}vh`);
}
