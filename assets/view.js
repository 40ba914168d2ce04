// The view: all that this tab is looking at, in one place (app/page/view.py reads it). The address mirrors it.

import { readAddress, writeAddress } from "./address.js";
import { report, request } from "./api.js";
import { addField, fields, shareChoices } from "./hooks.js";
import { nameThisTab, recall, remember } from "./storage.js";
import { recover } from "./recovery.js";

const POLL_MS = 120;
const THEME_KEY = "mantine-color-scheme-value"; // Mantine's widgets read it too

export const start = JSON.parse(document.getElementById("start").textContent);

// How far the compilation has got: `steps` names all of them, and `rewrites` counts those of the finished.
export const status = { ...start.status };

addField("step", ""); // `setStatus` mends one that the model lacks
addField("rewrite", 0, { ofModel: true });
addField("node", "", { ofModel: true });
addField("tab", "");
addField("colour", "family");
addField("model", "");
addField("opened", [], { ofModel: true, minor: true });
addField("closed", [], { ofModel: true, minor: true });
addField("inside", "", { ofModel: true });
addField("focus", 0, { ofModel: true });
shareChoices("changes", "rule", "timeline", "memory", "precision", "against");

export const view = {
  ...readAddress(),
  theme:
    recall("localStorage", THEME_KEY) ??
    (matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light"),
  query: "",
  reader: nameThisTab(),
  server: start.server, // tells a restarted server from the one that sent the page
};

const watchers = [];
let tabWasChosen = false;
let poll;
let announced = null; // the compilation that the server knows this tab to be looking at
let awaited = null; // the index of a step that a tool has yet to reach, and whose name may not be known

export function watch(watcher) {
  watchers.push(watcher);
}

export function stepIndex() {
  return status.steps.indexOf(view.step);
}

// Where the keys have got to, which may be past the last step that has a name.
export function placeInSteps() {
  return awaited ?? stepIndex();
}

export function goToStep(index) {
  update({ step: stepAt(index) });
  if (status.compiling && status.mayGrow && index >= status.rewrites.length)
    awaited = index === Infinity ? Number.MAX_SAFE_INTEGER : index;
}

function stepAt(index) {
  return status.steps[Math.max(0, Math.min(index, status.steps.length - 1))];
}

export function isCompiled(step = view.step) {
  const index = status.steps.indexOf(step);
  return status.model === view.model && index >= 0 && index < status.rewrites.length;
}

// Besides the view's fields, `changes` may name a group to `open` or to `close`.
// `entry` says what becomes of the browser's history (address.js).
export function update({ open, close, choices, ...changes } = {}, entry = "auto") {
  if ("step" in changes) [view.rewrite, awaited] = [0, null];
  if ("theme" in changes) remember("localStorage", THEME_KEY, changes.theme);
  tabWasChosen ||= "tab" in changes;
  Object.assign(view, changes, { choices: { ...view.choices, ...choices } });
  const moved = (list, first) =>
    [first, ...list.filter((key) => key !== open && key !== close)].filter(Boolean);
  if (open || close)
    Object.assign(view, { opened: moved(view.opened, open), closed: moved(view.closed, close) });
  Object.assign(document.documentElement.dataset, { theme: view.theme, mantineColorScheme: view.theme });
  writeAddress({ ...view, tab: tabWasChosen ? view.tab : "" }, entry);
  for (const watcher of watchers) watcher(changes);
}

// Turns to another compilation, in a new entry of the browser's history unless told.
export function adopt(newStatus, changes = {}, entry = "new") {
  const isKnown = status.mayGrow || newStatus.steps.includes(view.step);
  Object.assign(view, { model: newStatus.model, source: "", options: "" });
  setStatus(newStatus, isKnown ? changes : { step: "", ...changes }, entry);
}

// What `adopt` must change when the compilation is of another model.
export function freshView() {
  const ofModel = [...fields].filter(([, field]) => field.ofModel);
  return {
    step: "",
    ...Object.fromEntries(ofModel.map(([name, { initial }]) => [name, structuredClone(initial)])),
  };
}

export function setStatus(newStatus, changes = {}, entry = "same") {
  if (newStatus.model !== view.model) return; // the tab has moved on
  Object.assign(status, newStatus);
  Object.assign(view, newStatus.permalink);
  document.title = `${status.name} · passlens`;
  const index = "step" in changes ? null : awaited;
  const step = index === null ? (changes.step ?? view.step) : stepAt(index);
  const mayCome = step && status.compiling && status.mayGrow; // a tool names its steps as it goes
  if (!status.steps.includes(step) && !mayCome) changes = { ...changes, step: status.steps[0] };
  else if (step !== view.step) changes = { ...changes, step };
  if (!tabWasChosen) view.tab = status.hasErrors ? "problems" : "changes";
  update(changes, entry);
  awaited = status.compiling && index >= status.rewrites.length ? index : null;
  clearTimeout(poll);
  if (announced !== view.model) refreshStatus();
  else if (status.compiling) poll = setTimeout(refreshStatus, POLL_MS);
}

export function startView() {
  followAddress();
  addEventListener("popstate", followAddress);
  addEventListener("reconnected", refreshStatus);
  document.addEventListener("visibilitychange", () => document.hidden || refreshStatus());
}

function refreshStatus() {
  announced = view.model;
  request("status", { view }).then(setStatus, report);
}

function followAddress() {
  const { choices, ...read } = readAddress();
  tabWasChosen = Boolean(read.tab);
  Object.assign(view, read, { choices: { ...view.choices, ...choices } });
  awaited = null;
  if (!view.model && (view.source || view.options)) recover();
  else if (view.model === status.model) setStatus(status);
  else refreshStatus();
}
