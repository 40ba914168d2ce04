// The tabs at the bottom: their height, and their keys.

import { blur, closest, query, queryAll } from "../lib/dom.js";
import { addCommands, addKeys, onStart } from "../state/hooks.js";
import { chooseTab, update, view, watch } from "../state/view.js";
import { setKeyboardMode } from "./keyboard_mode.js";

const LEAST = 100;
const RETRY_MS = 50; // until the names of the tabs have come
const LEAST_ABOVE = 200;
/** @type {Record<string, number>} */
const KEY_PIXELS = { ArrowUp: 40, ArrowDown: -40 };

let isWide = false;
let lastTab = "changes";

addCommands({ showTab: chooseTab, toggleDrawer, toggleDrawerSize, toggleWide });
addKeys({ t: () => turnTab(1), y: () => turnTab(-1) }, "Next tab, and back", { group: "Panels" });
addKeys({ r: () => update({ tab: "rule" }) }, "The rule or pass, with its code", { group: "Panels" });
addKeys({ d: toggleDiff }, "Changes as text, or as a table", { group: "Panels" });
addKeys({ g: enterTab }, "Go into the tab; Esc leaves it", { group: "Panels" });
addKeys({ h: toggleDrawer }, "Open or close the tabs", { group: "Panels" });
addKeys({ m: toggleDrawerSize }, "Enlarge or shrink the tabs", { group: "Panels" });
addKeys({ w: toggleWide }, "Give the graph the whole window", { group: "Panels" });

export function listenToDrawer() {
  watch(arrange);
  arrange();
  addEventListener("pointerdown", (event) => {
    const handle = closest(event, "#drawer-handle");
    if (!handle) return;
    handle.setPointerCapture(event.pointerId);
    handle.onpointermove = ({ clientY }) => resize(innerHeight - clientY);
    handle.onlostpointercapture = () => {
      handle.onpointermove = null;
    };
  });
  addEventListener("keydown", (event) => {
    if (event.defaultPrevented || !closest(event, ".drawer")) return;
    if (event.key === "Escape" && !closest(event, ".ag-popup")) return blur();
    const tab = closest(event, "[role=tab]");
    if (closest(event, "#drawer-handle")) onHandle(event.key);
    else if (tab) onTab(event.key, tab);
  });
}

function arrange() {
  lastTab = view.tab || lastTab;
  document.body.classList.toggle("drawer-open", Boolean(view.tab));
}

function toggleDrawer() {
  chooseTab(view.tab ? "" : lastTab);
}

function toggleDrawerSize() {
  const isLarge = height() > innerHeight / 2;
  if (!view.tab) toggleDrawer();
  if (isLarge) document.body.style.removeProperty("--drawer-height");
  else resize(innerHeight * 0.62);
}

function toggleWide() {
  isWide = !isWide;
  document.body.classList.toggle("wide", isWide);
}

function toggleDiff() {
  const isShowing = view.tab === "changes" && view.choices.changes === "Text";
  update({ tab: "changes", choices: { changes: isShowing ? "" : "Text" } });
}

/** @param {number} by */
function turnTab(by) {
  const groups = queryAll("#tabs [role=tab]").map((tab) => tab.dataset.tabs?.split(" ") ?? []);
  if (!groups.length) return onStart(() => setTimeout(turnTab, RETRY_MS, by));
  const index = groups.findIndex((names) => names.includes(view.tab));
  chooseTab(groups.at(index < 0 ? Math.min(by, 0) : (index + by) % groups.length)?.[0] ?? "");
}

function enterTab() {
  if (!view.tab) return toggleDrawer();
  setKeyboardMode(true);
  const places = [
    ".selected-row .ag-cell",
    ".ag-row[row-index='0'] .ag-cell",
    ".ag-cell",
    "button, input, [tabindex]",
  ];
  places
    .map((each) => queryAll(`#tab-body :is(${each})`)[0])
    .find(Boolean)
    ?.focus();
}

/** @param {string} key */
function onHandle(key) {
  const by = KEY_PIXELS[key];
  if (by) resize(view.tab && height() <= LEAST && by < 0 ? 0 : height() + by);
}

/** @param {string} key @param {HTMLElement} tab */
function onTab(key, tab) {
  const tabs = queryAll("#tabs [role=tab]");
  const index = tabs.indexOf(tab);
  const wanted = { ArrowLeft: index - 1, ArrowRight: (index + 1) % tabs.length, Home: 0, End: -1 }[key];
  if (wanted === undefined) return;
  tabs.at(wanted)?.focus();
  tabs.at(wanted)?.click();
}

function height() {
  return query(".drawer").offsetHeight;
}

/** @param {number} height */
function resize(height) {
  if (Boolean(view.tab) !== height >= LEAST / 2) toggleDrawer();
  const allowed = Math.max(LEAST, Math.min(height, innerHeight - LEAST_ABOVE));
  document.body.style.setProperty("--drawer-height", `${(100 * allowed) / innerHeight}vh`);
}
