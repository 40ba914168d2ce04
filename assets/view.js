// The view: all that this tab is looking at, in one place (app/page/view.py reads it). The address mirrors it.

import { report, request } from "./api.js";

const POLL_MS = 120;
const THEME_KEY = "mantine-color-scheme-value"; // Mantine's widgets read it too

export const start = JSON.parse(document.getElementById("start").textContent);

// How far the compilation has got: `steps` names all of them, and `rewrites` counts those of the finished.
export const status = { ...start.status };

export const view = {
  model: "",
  step: status.steps[0],
  rewrite: 0,
  node: "",
  opened: [],
  tab: "changes",
  colour: "family",
  theme:
    localStorage.getItem(THEME_KEY) ??
    (matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light"),
  query: "",
  choices: {},
};

const watchers = [];
let tabWasChosen = false;
let poll, addressTimer;

export function watch(watcher) {
  watchers.push(watcher);
}

export function stepIndex() {
  return status.steps.indexOf(view.step);
}

export function isCompiled(step = view.step) {
  return status.model === view.model && status.steps.indexOf(step) < status.rewrites.length;
}

// Besides the view's fields, `changes` may name a group to `open` or to `close`.
export function update({ open, close, choices, ...changes } = {}) {
  if ("step" in changes) view.rewrite = 0;
  if ("theme" in changes) localStorage.setItem(THEME_KEY, changes.theme);
  tabWasChosen ||= "tab" in changes;
  Object.assign(view, changes, { choices: { ...view.choices, ...choices } });
  if (open || close)
    view.opened = [open, ...view.opened.filter((key) => key !== open && key !== close)].filter(Boolean);
  Object.assign(document.documentElement.dataset, { theme: view.theme, mantineColorScheme: view.theme });
  writeAddress();
  for (const watcher of watchers) watcher(changes);
}

// Turns to another compilation, in a new entry of the browser's history.
export function adopt(newStatus, changes = {}) {
  history.pushState(null, "", location.href);
  view.model = newStatus.model;
  setStatus(newStatus, changes);
}

export function setStatus(newStatus, changes = {}) {
  if (newStatus.model !== view.model) return; // the tab has moved on
  Object.assign(status, newStatus);
  document.title = `${status.name} · passlens`;
  if (!status.steps.includes(view.step)) changes = { step: status.steps[0], ...changes };
  if (!tabWasChosen) view.tab = status.hasErrors ? "problems" : "changes";
  update(changes);
  clearTimeout(poll);
  if (status.compiling) poll = setTimeout(refreshStatus, POLL_MS);
}

export function startView() {
  readAddress();
  addEventListener("popstate", readAddress);
}

function refreshStatus() {
  request("status", { view }).then(setStatus, (error) => {
    report(error);
    if (!error.expired) return;
    Object.assign(view, { model: "", node: "" });
    refreshStatus();
  });
}

function readAddress() {
  const address = new URLSearchParams(location.search);
  Object.assign(view, {
    model: address.get("model") ?? "",
    step: address.get("step") ?? "", // `setStatus` mends one that this model lacks
    rewrite: Math.max(0, parseInt(address.get("rewrite")) || 0),
    node: address.get("node") ?? "",
  });
  tabWasChosen ||= address.has("tab");
  view.tab = address.get("tab") ?? view.tab;
  if (view.model === status.model) setStatus(status);
  else refreshStatus();
}

function writeAddress() {
  const fields = { ...view, tab: tabWasChosen && view.tab };
  const names = ["step", "rewrite", "node", "tab", "model"].filter((name) => fields[name]);
  const search = `?${new URLSearchParams(names.map((name) => [name, fields[name]]))}`;
  clearTimeout(addressTimer);
  try {
    if (search !== location.search) history.replaceState(null, "", search);
  } catch {
    addressTimer = setTimeout(writeAddress, 1000); // Safari limits how often the address may change
  }
}
