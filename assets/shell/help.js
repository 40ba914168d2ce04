// The list of keys in the help sheet.

import { setProps } from "../lib/dash.js";
import { keyHelp } from "../state/hooks.js";

/** @type {Record<string, string>} */
const SYMBOLS = {
  ArrowLeft: "←",
  ArrowRight: "→",
  ArrowUp: "↑",
  ArrowDown: "↓",
  Escape: "Esc",
  Backspace: "⌫",
  "-": "−",
};
const GROUPS = ["Stepping", "Graph", "Panels", "Others"];

export function listKeys() {
  setProps("help-keys", { children: GROUPS.map(helpOn) });
}

/** @param {string} group */
function helpOn(group) {
  const rows = keyHelp
    .filter((each) => (GROUPS.includes(each.group) ? each.group : "Others") === group)
    .flatMap(({ names, help }) => [component("Dt", names.map(keycap)), component("Dd", help)]);
  return component("Section", [component("H3", group), component("Dl", rows, { className: "facts" })]);
}

/** @param {string} name */
function keycap(name) {
  return component("Kbd", SYMBOLS[name] ?? (name.length === 1 ? name.toUpperCase() : name));
}

/** @param {string} type @param {string | object[]} children */
function component(type, children, props = {}) {
  return { namespace: "dash_html_components", type, props: { children, ...props } };
}
